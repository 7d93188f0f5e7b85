"""The list-watch loop against servers that misbehave in ways a real one cannot be asked to."""

import asyncio
import json
import time
from contextlib import aclosing

import pytest
from aiohttp import web

from kubebraid.client import listwatch
from kubebraid.client.listwatch import Changes, Failed, Listed, ListWatch, Page, Source
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import Expired, TooManyRequests
from tests.client.mocks import lab_fixture, until  # noqa: F401

THINGS = Source(Resource("", "v1", "things", "Thing", False))


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(listwatch, "RETRY_SECONDS", (0.01, 0.01))


def thing(version):
    return {"metadata": {"resourceVersion": str(version)}}


def page(version, *items, token=""):
    return web.json_response(
        {"metadata": {"resourceVersion": str(version), "continue": token}, "items": items}
    )


def event(kind, content):
    return json.dumps({"type": kind, "object": content}).encode() + b"\n"


def refusal(error, **headers):
    return web.json_response(error.status(), status=error.code, headers=headers)


def loop_on(api, slots=None):
    return ListWatch(
        api, THINGS, dict, lambda item: item["metadata"]["resourceVersion"], slots or asyncio.Semaphore()
    )


async def play(lab, script, last, cursor=""):
    """Answers requests from `script`, where a list is the chunks of a watch, until the cursor is `last`."""
    queries, steps = [], []

    async def answer(request):
        queries.append({**request.query, "at": time.monotonic()})
        if not isinstance(reply := script.pop(0), list):
            return reply
        await (stream := web.StreamResponse()).prepare(request)
        for chunk in reply:
            await stream.write(chunk)
            await asyncio.sleep(0.01)
        return stream

    async with (
        asyncio.timeout(30),
        aclosing(loop_on(lab.api(await lab.serve(answer))).follow(cursor)) as following,
    ):
        async for step in following:
            steps.append(len(step.items) if isinstance(step, Page) else step)
            if isinstance(step, Listed | Changes) and step.cursor == last:
                break
    return queries, steps


def names(steps):
    return " ".join(str(step) if isinstance(step, int) else type(step).__name__ for step in steps)


async def test_an_expired_continue_token_starts_the_list_over_with_larger_pages(lab):
    script = [
        page(5, thing(1), token="t"),
        refusal(Expired("old")),
        page(9, thing(1), token="u"),
        page(9, thing(2)),
    ]
    queries, steps = await play(lab, script, "9")
    assert names(steps) == "Relisting 1 Relisting 1 1 Listed"
    assert [query.get("continue") for query in queries] == [None, "t", None, "u"]
    assert int(queries[2]["limit"]) > int(queries[0]["limit"])


async def test_pages_are_sized_in_bytes(lab):
    huge = thing(1) | {"data": "x" * 1_000_000}
    queries, _ = await play(lab, [page(5, huge, token="t"), page(5, thing(2), token="u"), page(5)], "5")
    assert [query["limit"] for query in queries] == ["100", "4", "32"]


async def test_an_object_nested_past_any_limit_is_cut_off_and_its_neighbours_are_read(lab):
    deep = b'{"metadata":{"resourceVersion":"6"},"text":"]\\"[","deep":%b}' % (b"[" * 50_000 + b"]" * 50_000)
    listed = web.Response(body=b'{"metadata":{"resourceVersion":"5"},"items":[%b,{}]}' % deep)
    _, steps = await play(lab, [listed, [b'{"type":"ADDED","object":%b}\n' % deep]], "6")
    assert names(steps) == "Relisting 2 Listed Watching Changes"
    assert steps[-1].events[0].object["text"] == ']"['
    assert "nested too deeply" in json.dumps(steps[-1].events[0].object["deep"])


async def test_retry_after_is_obeyed(lab):
    queries, steps = await play(lab, [refusal(TooManyRequests("busy"), **{"Retry-After": "1"}), page(5)], "5")
    assert names(steps) == "Relisting Failed Relisting Listed"
    assert queries[1]["at"] - queries[0]["at"] >= 1


async def test_events_are_whole_however_the_stream_is_cut_and_a_watch_resumes_after_the_last(lab):
    first = event("ADDED", thing(6)) + event("BOOKMARK", thing(7)) + event("DELETED", thing(8))
    script = [page(5), [first[:9], first[9:80], first[80:-5]], page(8), [event("DELETED", thing(8))]]
    queries, steps = await play(lab, script, "8")
    events = [each for step in steps if isinstance(step, Changes) for each in step.events]
    assert [(type(each).__name__, each.object) for each in events] == [
        ("Added", thing(6)),
        ("Deleted", thing(8)),
    ]
    assert [query.get("resourceVersion") for query in queries] == [None, "5", None, "7"]


@pytest.mark.parametrize(
    "trouble", [event("ERROR", Expired("old").status()), b"<html>\n", event("ADDED", {})]
)
async def test_a_watch_that_cannot_go_on_leads_to_a_list(lab, trouble):
    _, steps = await play(lab, [page(5), [trouble], page(9)], "9")
    assert (
        names(step for step in steps if not isinstance(step, Failed))
        == "Relisting Listed Watching Relisting Listed"
    )


async def test_a_cursor_from_the_servers_future_leads_to_a_list(lab):
    queries, steps = await play(lab, [page(5), page(6)], "6", cursor="100")
    assert (names(steps), queries[0]["limit"]) == ("Relisting Listed", "1")


async def test_lists_take_turns_but_a_slow_one_loses_its_place(lab, monkeypatch):
    monkeypatch.setattr(listwatch, "SLOT_PATIENCE", 1)
    arrivals, release = [], asyncio.Event()

    async def answer(request):
        arrivals.append(time.monotonic())
        await release.wait()
        return page(5)

    async def list_all(loop):
        return [step async for step in loop.list()]

    api, slots, began = lab.api(await lab.serve(answer)), asyncio.Semaphore(2), time.monotonic()
    lists = asyncio.gather(*(list_all(loop_on(api, slots)) for _ in range(3)))
    await until(lambda: len(arrivals) == 3)
    release.set()
    assert [names(steps) for steps in await lists] == ["Relisting Listed"] * 3
    assert arrivals[2] - began >= 0.99
    assert slots._value == 2

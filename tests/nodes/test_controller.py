import asyncio

import pytest
from prometheus_client import REGISTRY

from kubebraid import Forbidden
from kubebraid.controllers import node_delays
from kubebraid.controllers.node_delays import Spread
from kubebraid.kube.durations import SECOND
from tests.nodes.support import (
    SPREAD,
    controlled,
    delays,
    edit,
    join,
    list_slowly,
    reaches,
    set_delay,
    simulated,
)


def numbered(count):
    return [f"n{number:03}" for number in range(count)]


def patched(server):
    """The Nodes that were patched since the last look."""
    names = sorted(call.path.rpartition("/")[2] for call in server.calls if call.method == "PATCH")
    server.calls.clear()
    return names


def intercept_patches(server, before):
    request = server.request

    async def intercepted(method, path, **options):
        if method == "PATCH":
            await before(path.rpartition("/")[2])
        return await request(method, path, **options)

    server.request = intercepted


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"kubebraid_node_delays_{name}", labels)


def test_delays_are_spread_evenly_and_truncated_to_nanoseconds():
    assert SPREAD.over([]) == {}
    assert SPREAD.over(["only"]) == {"only": "5s"}
    assert list(SPREAD.over(numbered(10)).values()) == [f"{5 + 2.5 * i:g}s" for i in range(10)]
    assert SPREAD.over(numbered(31))["n001"] == "5.806451612s"
    assert SPREAD.over(["n2", "n10"]) == {"n10": "5s", "n2": "17.5s"}
    assert Spread(0, 300 * SECOND).over("abc") == {"a": "0s", "b": "1m40s", "c": "3m20s"}
    assert Spread(SECOND, SECOND).over("ab") == {"a": "1s", "b": "1s"}
    assert Spread(0, 2**63 - 1).over("abc")["c"] == "1708031h51m31.236517204s"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((-1, 0), "-1ns, is negative"), ((2, 1), "below the minimum"), ((0, 1, "a b"), "not an annotation key")],
)
def test_an_impossible_spread_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Spread(*arguments)


@simulated("prod", "staging")
async def test_each_cluster_is_ranked_alone_and_only_wrong_values_are_written(fleet):
    prod, staging = map(fleet.cluster, fleet.clusters)
    await join(prod, "b", "a", delay="5s")
    await join(staging, "b")
    async with controlled(fleet):
        await asyncio.sleep(600)
        assert await delays(prod) == {"a": "5s", "b": "17.5s"}
        assert await delays(staging) == {"b": "5s"}
        assert patched(fleet.servers["prod"]) == patched(fleet.servers["staging"]) == ["b"]
        await edit(prod, "a", labels={"beat": "1"})
        await asyncio.sleep(600)
        assert patched(fleet.servers["prod"]) == ["a"]
        await prod.delete("nodes", prod.ref("", "a"))
        await reaches(prod, b="5s")


@simulated("prod")
async def test_a_burst_of_joins_is_handled_once(fleet):
    prod = fleet.cluster("prod")
    async with controlled(fleet):
        for name in numbered(31):
            await join(prod, name)
            await asyncio.sleep(0.25)
        await asyncio.sleep(60)
        assert await delays(prod) == SPREAD.over(numbered(31))
        assert patched(fleet.servers["prod"]) == numbered(31)


@simulated("prod")
async def test_endless_joins_do_not_put_off_the_work(fleet):
    prod = fleet.cluster("prod")
    async with controlled(fleet):
        for name in numbered(30):
            await join(prod, name)
            await asyncio.sleep(0.5)
        found = await delays(prod)
        assert all(found[name] for name in numbered(19))


@pytest.mark.parametrize("text", ["1h", "17500ms", "soon", "", None])
@simulated("prod")
async def test_a_hand_edited_value_is_repaired_and_nothing_else_is_touched(fleet, text):
    prod = fleet.cluster("prod")
    await join(prod, "a", "b")
    await edit(prod, "b", annotations={"mine": "kept"})
    async with controlled(fleet):
        await asyncio.sleep(60)
        await set_delay(prod, "b", text)
        patched(fleet.servers["prod"])
        await asyncio.sleep(60)
        assert patched(fleet.servers["prod"]) == ["b"]
        repaired = await prod.get("nodes", prod.ref("", "b"))
        assert repaired.annotations == {"mine": "kept", SPREAD.annotation: "17.5s"}


@simulated("prod")
async def test_what_changes_during_a_pass_is_put_right_by_the_next(fleet):
    prod, names = fleet.cluster("prod"), numbered(40)
    await join(prod, *names)
    intercept_patches(fleet.servers["prod"], lambda _: asyncio.sleep(1))
    async with controlled(fleet):
        await asyncio.sleep(2.5)
        found = await delays(prod)
        done, due = min(n for n in names if found[n]), min(n for n in names if not found[n])
        await prod.delete("nodes", prod.ref("", due))
        await join(prod, "new")
        await set_delay(prod, done, "1h")
        await reaches(prod, **SPREAD.over({*names, "new"} - {due}))


@simulated("prod")
async def test_nodes_without_a_delay_get_theirs_first(fleet):
    prod = fleet.cluster("prod")
    await join(prod, *numbered(100), delay="1h")
    await join(prod, "new")
    async with controlled(fleet):
        await asyncio.sleep(60)
    first = next(call for call in fleet.servers["prod"].calls if call.method == "PATCH")
    assert first.path == "/api/v1/nodes/new"


@simulated("prod")
async def test_refusing_nodes_hold_up_no_other_and_are_retried_sparingly(fleet, caplog):
    prod, refusing, attempts = fleet.cluster("prod"), set(numbered(30)), []

    async def admit(name):
        if name in refusing:
            attempts.append(name)
            raise Forbidden("the webhook says no")

    await join(prod, *refusing)
    await join(prod, "x", "y", delay="1h")
    plan = SPREAD.over([*refusing, "x", "y"])
    intercept_patches(fleet.servers["prod"], admit)
    async with controlled(fleet):
        await reaches(prod, **plan | dict.fromkeys(refusing))
        assert metric("wrong", cluster="prod") == 30
        await asyncio.sleep(300)
        attempts.clear()
        for beat in range(300):
            beating = (await prod.get("nodes", prod.ref("", "n000"))).edit()
            await prod.update("nodes", beating | {"spec": {"podCIDR": str(beat)}})
            await asyncio.sleep(1)
        assert 0 < len(attempts) < 12 * (node_delays.MOST_FAILURES + node_delays.WRITERS)
        refusing.clear()
        await asyncio.sleep(120)
        assert await delays(prod) == plan
        assert metric("wrong", cluster="prod") == 0

    assert "prod: 30 of 32 Nodes lack their delay" in caplog.text
    assert "the webhook says no" in caplog.text


@simulated("down", "hung", "prod")
async def test_a_cluster_that_is_down_or_hangs_holds_up_no_other(fleet):
    for name in fleet.clusters:
        await join(fleet.cluster(name), "a", "b")
    fleet.servers["down"].stop()
    intercept_patches(fleet.servers["hung"], lambda _: asyncio.sleep(3600))
    async with controlled(fleet):
        await reaches(fleet.cluster("prod"), a="5s", b="17.5s")
        assert metric("unsynced_clusters") == 1
        fleet.servers["down"].start()
        await reaches(fleet.cluster("down"), a="5s", b="17.5s")


@simulated("prod")
async def test_half_a_list_is_never_ranked(fleet):
    prod, server, names = fleet.cluster("prod"), fleet.servers["prod"], numbered(3)
    await join(prod, *names)
    list_slowly(server, first="n002")
    async with controlled(fleet):
        await asyncio.sleep(40)
        assert len(fleet.informer("nodes", metadata_only=True)) == 1
        assert patched(server) == []
        await asyncio.sleep(40)
        assert patched(server) == names


@simulated("prod")
async def test_clusters_join_and_leave_while_it_runs(fleet):
    async with controlled(fleet) as running:
        fleet.join("late")
        await join(fleet.cluster("late"), *numbered(20))
        intercept_patches(fleet.servers["late"], lambda _: asyncio.sleep(1))
        await asyncio.sleep(2.5)
        fleet.leave("late")
        await asyncio.sleep(600)
        assert 0 < len(patched(fleet.servers["late"])) < 20
        assert metric("writes_total", cluster="late") is None
        assert not running.done()
        fleet.join("late")
        await reaches(fleet.cluster("late"), **SPREAD.over(numbered(20)))


@simulated("prod")
async def test_two_controllers_that_disagree_fight_slowly(fleet):
    await join(fleet.cluster("prod"), "a")
    async with controlled(fleet), controlled(fleet, Spread(0, SECOND)):
        await asyncio.sleep(60)
    assert 10 < len(patched(fleet.servers["prod"])) <= 2 * 60

import asyncio
import random

from kubebraid import Fleet, add_finalizer, remove_finalizer
from kubebraid.testing import FakeFleet
from tests.runtime.support import holding, names, take, told, until


def calls(world, method):
    return [call for call in world.fleet.servers["prod"].calls if call.method == method]


async def test_a_relist_replaces_one_cluster_and_an_outage_deletes_nothing(fake):
    for cluster, name in ("prod", "same"), ("prod", "gone"), ("prod", "reborn"), ("staging", "gone"):
        await fake.put(cluster, name)
    maps, server = fake.informer(), fake.fleet.servers["prod"]
    await maps.synced()
    events = maps.events()
    await take(events, 4)
    server.stop()
    await until(lambda: maps.gaps)
    assert (maps.gaps["prod"].state, len(maps)) == ("stale", 4)
    server.start()
    for name in "gone", "reborn":
        await fake.remove("prod", name)
    await fake.put("prod", "reborn")
    server.compact()
    assert await told(events, 3) == [
        "deleted reborn@prod (deleted)", "added reborn@prod", "deleted gone@prod (deleted)",
    ]  # fmt: skip
    assert (maps.gaps, names(maps.list())) == ({}, ["gone@staging", "reborn@prod", "same@prod"])


async def test_objects_come_and_go_with_their_cluster(fake):
    await fake.put("prod", "web")
    maps = fake.informer(labels="cluster.kubebraid.io/env=live")
    events = maps.events()
    fake.fleet.join("prod", {"env": "live"})
    assert await told(events, 1) == ["added web@prod"]
    fake.fleet.leave("prod")
    assert await told(events, 1) == ["deleted web@prod (cluster-left)"]


async def test_contexts_join_and_leave_but_an_empty_kubeconfig_removes_nobody(
    control_plane, clusters, tmp_path, monkeypatch
):
    monkeypatch.setattr("kubebraid.runtime.roster.KUBECONFIG_POLL", 0.01)
    path = control_plane.write_kubeconfig(tmp_path / "kubeconfig", clusters[:1])
    async with Fleet.connect(path) as fleet:
        spaces = fleet.informer("ns", fields="metadata.name=default")
        await holding(spaces, "default@prod")
        path.write_text("")
        await asyncio.sleep(0.1)
        assert list(fleet.clusters) == ["prod"]
        control_plane.write_kubeconfig(path, clusters[1:2])
        await holding(spaces, "default@staging")


async def test_a_metadata_informer_rides_on_a_whole_one_that_comes_later(fake):
    made = await fake.put("prod", "web", {"a": "1"}, size="1")
    light = fake.informer(metadata_only=True, labels="a,!b")
    await until(lambda: calls(fake, "WATCH"))
    events = light.events()
    whole, twin = fake.informer(labels="!b,a"), fake.informer(labels="a,!b")
    await whole.synced()
    await fake.change("prod", "web", size="2")
    assert await told(events, 2) == ["added web@prod", "modified web@prod"]
    assert (await light.fetch(made.ref))["data"] == twin.get(made.ref)["data"] == {"size": "2"}
    assert len(calls(fake, "WATCH")) == 2  # the one it had, and the one that all three share

    whole.close()
    twin.close()
    await light.synced()
    await fake.remove("prod", "web")
    assert await told(events, 1) == ["deleted web@prod (deleted)"]


async def test_concurrent_and_repeated_fetches_make_one_request(fake):
    made = await fake.put("prod", "web")
    maps = fake.informer(metadata_only=True)
    await maps.synced()
    await asyncio.gather(*(maps.fetch(made.ref) for _ in range(5)))
    await maps.fetch(made.ref)
    assert sum(call.path.endswith("/web") for call in calls(fake, "GET")) == 1


async def test_a_slow_subscriber_gets_a_bounded_backlog_that_ends_in_the_same_state(fake, monkeypatch):
    monkeypatch.setattr("kubebraid.runtime.events.BACKLOG", 5)
    maps, dice, alive = fake.informer(), random.Random(1), set()
    await maps.synced()
    events = maps.events()
    for step in range(300):
        name = dice.choice("abcd")
        if name in alive and dice.random() < 0.7:
            await fake.change("prod", name, step=str(step))
        else:
            await (fake.remove if name in alive else fake.put)("prod", name)
            alive ^= {name}
    last = await fake.put("prod", "last")
    await until(lambda: maps.get(last.ref))
    events.close()
    backlog, state = [event async for event in events], {}
    for event in backlog:
        assert state.pop(event.ref, None) == event.old
        state |= {event.ref: event.new} if event.new else {}
    assert state == {each.ref: each for each in maps.list()}
    assert len(backlog) <= 5 + 2 * 4 + 1


async def test_resync_repeats_every_object(fake):
    await fake.put("prod", "web")
    maps = fake.informer()
    await maps.synced()
    assert await told(maps.events(resync=0.01), 3) == ["added web@prod", "resync web@prod", "resync web@prod"]


async def test_failing_user_code_is_logged_and_loses_no_object(fake, caplog):
    maps = fake.informer(key=lambda each: each["data"]["key"], transform=lambda _: 1 / 0)
    await fake.put("prod", "web", key="k")
    await until(lambda: maps.get_by_key("k"))
    await fake.change("prod", "web", key=None)
    await until(lambda: not maps.get_by_key("k"))
    assert names(maps.list()) == ["web@prod"]
    assert "ZeroDivisionError" in caplog.text
    assert "the key function failed" in caplog.text


async def test_narrowing_an_informer_that_is_changing_watches_deletes_nothing(fake):
    await fake.put("prod", "web")
    light = fake.informer(metadata_only=True)
    await light.synced()
    events = light.events()
    fake.informer()
    light.select(labels="absent")
    assert await told(events, 2) == ["added web@prod", "deleted web@prod (unselected)"]


async def test_an_unforeseen_error_shows_as_a_gap_and_the_informer_recovers(fake, monkeypatch):
    maps = fake.informer()
    await maps.synced()
    with monkeypatch.context() as broken:
        broken.setattr("kubebraid.runtime.watch.Watch.put", lambda *_: 1 / 0)
        await fake.put("prod", "web")
        await until(lambda: "ZeroDivisionError" in str(maps.gaps))
    await holding(maps, "web@prod")
    await until(lambda: not maps.gaps)


async def test_membership_tells_of_each_change_and_ends_with_the_fleet():
    async with FakeFleet("prod") as fleet:
        changes = fleet.membership()
        assert await take(changes, 1) == [{"prod": {}}]
        waiting = asyncio.create_task(take(changes, 1))
        await fleet.informer("cm").synced()
        fleet.join("dev")
        assert await waiting == [{"dev": {}, "prod": {}}]
        fleet.join("dev", {"env": "test"})
        assert await take(changes, 1) == [{"dev": {"env": "test"}, "prod": {}}]
        fleet.leave("prod")
        assert await take(changes, 1) == [{"dev": {"env": "test"}}]
    assert [each async for each in changes] == []


async def test_fetch_forgets_the_object_that_was_used_longest_ago(fake, monkeypatch):
    monkeypatch.setattr("kubebraid.runtime.fetcher.CACHE_BYTES", 25_000)
    for name in "abc":
        await fake.put("prod", name, text="x" * 10_000)
    maps = fake.informer(metadata_only=True)
    await maps.synced()
    before = len(calls(fake, "GET"))
    for name in "abacab":
        await maps.fetch(fake.ref("prod", name))
    assert [call.path[-1] for call in calls(fake, "GET")[before:]] == ["a", "b", "c", "b"]


async def test_a_fetch_that_the_watch_overtakes_asks_again(fake, monkeypatch):
    made = await fake.put("prod", "web", size="1")
    maps, server = fake.informer(metadata_only=True), fake.fleet.servers["prod"]
    await maps.synced()

    async def slow_answer(*arguments, **options):
        monkeypatch.undo()
        reply = await server.request(*arguments, **options)
        await fake.change("prod", "web", size="2")
        await until(lambda: maps.get(made.ref).resource_version != made.resource_version)
        return reply

    monkeypatch.setattr(server, "request", slow_answer)
    assert (await maps.fetch(made.ref))["data"] == {"size": "2"}


async def test_finalizers_that_a_transform_hides_are_kept(fake):
    prod, made = fake.fleet.cluster("prod"), await fake.put("prod", "web")
    await add_finalizer(prod, made, "example.com/theirs")
    maps = fake.informer(transform=lambda _: {})
    await maps.synced()
    both = await add_finalizer(prod, maps.get(made.ref), "example.com/mine")
    assert both.finalizers == ("example.com/theirs", "example.com/mine")
    await until(lambda: maps.get(made.ref).resource_version == both.resource_version)
    await remove_finalizer(prod, maps.get(made.ref), "example.com/mine")
    assert (await prod.get("cm", made.ref)).finalizers == ("example.com/theirs",)

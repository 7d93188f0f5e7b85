"""What an informer behind a hub makes of members that join, leave, are relabelled or are partly mirrored."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from kubebraid import Controller, Fleet, Ref
from kubebraid.runtime.roster import HubRoster
from tests.hub.conftest import scene  # noqa: F401
from tests.hubs import kubebraid
from tests.objects import add_map
from tests.relay import context
from tests.runtime.support import PATIENCE, holding, names, told, until


@pytest.fixture
def stage(scene, clusters, namespace):  # noqa: F811
    for cluster in clusters[:2]:
        add_map(cluster, namespace, "web")
    return scene


@pytest.fixture
def delayed_news(monkeypatch):
    """A block in which the fleet hears nothing of its members, as when that watch is slow to reconnect."""
    flowing, publish = asyncio.Event(), HubRoster._publish
    flowing.set()

    async def held_back(roster):
        await flowing.wait()
        await publish(roster)

    @asynccontextmanager
    async def block():
        flowing.clear()
        yield
        flowing.set()

    monkeypatch.setattr(HubRoster, "_publish", held_back)
    return block


def configure(stage, **staging):
    stage.configure(resources=["configmaps"], clusters=[{"context": "staging", **staging}])


async def subscribed(informer, *expected):
    await informer.synced()
    await holding(informer, *expected)
    events = informer.events()
    await told(events, len(expected))
    return events


async def test_a_member_syncs_late_and_then_leaves(stage, clusters, namespace):
    prod, staging, _ = clusters
    relay = stage.relay(staging)
    relay.down()
    hub = stage.hub(context(prod), context(staging, url=relay.url)).wait_synced("prod")
    async with Fleet.connect(hub.kubeconfig) as fleet, asyncio.timeout(PATIENCE * 2):
        maps, changes = fleet.informer("cm", namespaces=namespace), fleet.membership()
        assert await anext(changes) == {"prod": {}, "staging": {}}
        events = await subscribed(maps, "web@prod")
        assert {name: gap.state for name, gap in maps.gaps.items()} == {"staging": "missing"}
        relay.up()
        await until(lambda: not maps.gaps)
        assert names(maps.list()) == ["web@prod", "web@staging"]

        stage.use(context(prod))
        await until(lambda: maps.gaps)
        assert (maps.gaps["staging"].state, len(maps)) == ("stale", 2)
        await asyncio.to_thread(kubebraid, "forget", "staging", "--data-dir", hub.folder)
        assert await told(events, 2) == ["added web@staging", "deleted web@staging (cluster-left)"]
        assert await anext(changes) == {"prod": {}}
        assert maps.gaps == {}


async def test_members_that_join_or_are_relabelled_ahead_of_the_news(
    stage, clusters, namespace, delayed_news
):
    prod, staging, _ = clusters
    hub, seen = stage.hub(context(prod)).wait_synced(), []

    async def reconcile(ref):
        seen.append(ref)

    async with Fleet.connect(hub.kubeconfig) as fleet:
        maps = fleet.informer("cm", namespaces=namespace, labels="!cluster.kubebraid.io/retired")
        events, controller = await subscribed(maps, "web@prod"), Controller(maps, reconcile)
        running = asyncio.create_task(controller.run())
        async with delayed_news():
            stage.use(context(prod), context(staging))
            assert await told(events, 1) == ["added web@staging"]
        await until(lambda: Ref("staging", namespace, "web") in seen)

        async with delayed_news():
            configure(stage, labels={"retired": "yes"})
            assert await told(events, 1) == ["deleted web@staging (unselected)"]
        configure(stage)
        assert await told(events, 1) == ["added web@staging"]
        controller.stop()
        await running


async def test_what_a_hub_lost_with_its_store_is_not_taken_for_deleted(
    stage, clusters, namespace, delayed_news
):
    prod, staging, dev = clusters
    add_map(dev, namespace, "web")
    relay = stage.relay(dev)
    hub = stage.hub(
        context(prod), context(staging), context(dev, url=relay.url), tuning={"hub.hub.DEPARTURE_SECONDS": 0}
    )
    async with Fleet.connect(hub.wait_synced().kubeconfig) as fleet:
        maps = fleet.informer("cm", namespaces=namespace)
        events = await subscribed(maps, "web@dev", "web@prod", "web@staging")

        async def departure():
            async with asyncio.timeout(PATIENCE):
                return await anext((e.ref.cluster, e.reason) async for e in events if e.reason)

        async with delayed_news():
            await asyncio.to_thread(hub.stop)
            relay.down()
            stage.use(context(prod), context(dev, url=relay.url))
            for file in [
                each for each in hub.folder.rglob("*") if ".db" in each.name or "sqlite" in each.name
            ]:
                file.unlink()
            await asyncio.to_thread(hub.start)
            assert await departure() == ("staging", "cluster-left")
        await until(lambda: list(maps.gaps) == ["dev"])
        assert names(maps.list()) == ["web@dev", "web@prod"]
        stage.use(context(prod))
        assert await departure() == ("dev", "cluster-left")


async def test_a_namespace_that_the_hub_leaves_out_is_missing_and_not_empty(stage, clusters, namespace):
    hub = stage.hub(*map(context, clusters[:2])).wait_synced()
    async with Fleet.connect(hub.kubeconfig) as fleet:
        maps = fleet.informer("cm", namespaces=namespace)
        events = await subscribed(maps, "web@prod", "web@staging")
        configure(stage, namespaces=["kube-system"])
        assert await told(events, 1) == ["deleted web@staging (unmirrored)"]
        await until(lambda: "mirrored only in kube-system" in str(maps.gaps))
        for informer in maps, fleet.informer("cm", namespaces=namespace, labels="!other"):
            assert {name: gap.state for name, gap in (await informer.synced()).items()} == {
                "staging": "missing"
            }
        assert await fleet.informer("cm", namespaces="kube-system").synced() == {}
        configure(stage)
        assert await told(events, 1) == ["added web@staging"]
        await until(lambda: not maps.gaps)

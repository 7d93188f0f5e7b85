import asyncio

import pytest

from kubebraid import Controller, LeadershipLost, Queue, Ref, leadership, owner_reference
from kubebraid.testing import FakeFleet
from tests.runtime.support import PATIENCE, WIDGETS, until


async def test_the_queue_merges_duplicates_and_clusters_take_turns():
    queue = Queue(per_cluster=2)
    for cluster, name in "a1", "a1", "a2", "a3", "b1":
        queue.add(Ref(cluster, "", name))
    first, *others = [await queue.get() for _ in range(3)]
    assert [str(ref) for ref in (first, *others)] == ["1@a", "1@b", "2@a"]
    queue.add(first)
    blocked = asyncio.create_task(queue.get())
    await asyncio.sleep(0.01)
    assert not blocked.done()
    queue.done(first)
    assert str(await blocked) == "3@a"
    queue.done(others[1])
    assert await queue.get() == first


async def test_owned_objects_failures_and_delays_all_bring_a_ref_back(world):
    seen = []

    async def reconcile(ref):
        seen.append(ref)
        if len(seen) == 1:
            raise RuntimeError("the first try fails")
        return 0.01 if len(seen) == 2 else None

    owner = await world.widget("prod", "w")
    controller = Controller(world.informer(WIDGETS), reconcile)
    controller.owns(world.informer(metadata_only=True))
    running = asyncio.create_task(controller.run())
    await until(lambda: len(seen) == 3)
    prod = world.fleet.cluster("prod")
    metadata = {"namespace": world.namespace, "name": "c", "ownerReferences": [owner_reference(prod, owner)]}
    await prod.create("cm", {"metadata": metadata})
    await until(lambda: len(seen) == 4)
    controller.stop()
    await running
    assert set(seen) == {owner.ref}


async def test_a_hung_cluster_delays_no_other_and_its_work_leaves_with_it(fake):
    started, cancelled = [], []

    async def reconcile(ref):
        started.append(ref.cluster)
        try:
            await asyncio.sleep(60 if ref.cluster == "prod" else 0)
        except asyncio.CancelledError:
            cancelled.append(ref.cluster)
            raise

    for name in "abcdef":
        await fake.put("prod", name)
    controller = Controller(fake.informer(), reconcile, workers=3, per_cluster=2)
    running = asyncio.create_task(controller.run())
    await until(lambda: len(started) == 2)
    await fake.put("staging", "a")
    await until(lambda: "staging" in started)
    fake.fleet.leave("prod")
    await until(lambda: cancelled == ["prod", "prod"])
    controller.stop()
    await running
    assert (started, len(controller.queue)) == (["prod", "prod", "staging"], 0)


async def test_one_candidate_leads_and_hands_over_on_leaving(world):
    prod, log = world.fleet.cluster("prod"), []

    async def lead(name):
        async with leadership(prod, world.namespace, "lock", identity=name, duration=3):
            log.append(name)
            await asyncio.sleep(0.5)
            log.append(name)

    await asyncio.gather(lead("a"), lead("b"))
    assert "".join(log) in ("aabb", "bbaa")
    spec = (await prod.get("leases", world.ref("prod", "lock")))["spec"]
    assert (spec.get("holderIdentity", ""), spec["leaseTransitions"]) == ("", 1)


async def test_a_leader_that_cannot_renew_is_stopped(fake):
    async def lead():
        async with leadership(fake.fleet.cluster("prod"), "default", "lock", duration=1):
            fake.fleet.servers["prod"].stop()
            await asyncio.sleep(60)

    with pytest.raises(LeadershipLost):
        await lead()


async def test_a_delay_outlasts_a_success_that_follows_a_failure():
    queue, ref = Queue(retry=(0.001, 0.001)), Ref("a", "", "1")
    queue.add(ref)
    queue.done(await queue.get(), failed=True)
    await queue.get()
    queue.add(ref, after=0.01)
    queue.done(ref)
    assert await asyncio.wait_for(queue.get(), PATIENCE) == ref


async def test_refs_into_a_cluster_that_joins_later_are_not_lost(fake):
    seen = []

    async def reconcile(ref):
        seen.append(ref)

    async with FakeFleet("source") as other:
        await other.cluster("source").create("cm", {"metadata": {"namespace": "default", "name": "web"}})
        controller = Controller(fake.informer(), reconcile)
        controller.watches(
            other.informer("cm"), lambda each: [fake.ref(c, each.name) for c in ("prod", "dev")]
        )
        running = asyncio.create_task(controller.run())
        await until(lambda: seen == [fake.ref("prod", "web")])
        fake.fleet.join("dev")
        await until(lambda: seen[1:] == [fake.ref("dev", "web")])
        controller.stop()
        await running

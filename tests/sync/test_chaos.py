"""Random changes on both sides, through outages and restarts."""

import asyncio
import random
from contextlib import suppress

import pytest

from kubebraid import ApiError, Ref, Unreachable
from kubebraid.controllers.sync.marks import CRDS, FINALIZER, UID
from tests.sync.support import eventually

REFS = [Ref(tenant, "default", name) for tenant in "ab" for name in "xyz"]


async def stir(world, dice, ref):
    copy, size = world.copy(ref), {"spec": {"size": dice.randrange(9)}}
    server = world.fleet.servers[dice.choice(["ops", "a", "b"])]
    match dice.randrange(12):
        case 0 | 1 | 2:
            await world.create(ref, **size)
        case 3 | 4:
            await world.patch(dice.choice([ref, ref, copy]), size)
        case 5 | 6:
            await world.delete(dice.choice([ref, ref, copy]))
        case 7:
            await world.patch(ref, {"metadata": {"finalizers": None}})
        case 8:
            await world.patch(copy, {"metadata": {"finalizers": dice.choice([None, ["example.com/x"]])}})
        case 9 | 10:
            if found := await world.get(copy):
                status = {"of": found.annotations[UID], "roll": dice.random()}
                await world.patch(
                    copy, {"metadata": {"uid": found.uid}, "status": status}, subresource="status"
                )
        case _:
            server.compact()
            if dice.random() < 0.2:
                server.stop()
                await asyncio.sleep(0.01)
                server.start()


async def converged(world):
    for ref in REFS:
        source, copy = await world.get(ref), await world.get(world.copy(ref))
        if copy and copy.finalizers:
            await world.patch(copy.ref, {"metadata": {"finalizers": None}})
            return False
        if source and (source.deleting or FINALIZER not in source.finalizers):
            return False
        wanted = source and (source.uid, source["spec"], source.get("status") or None)
        if wanted != (copy and (copy.annotations[UID], copy["spec"], copy.get("status"))):
            return False
    return True


@pytest.mark.parametrize("seed", range(3))
async def test_each_object_ends_with_its_own_copy_and_never_sees_another_ones_status(fake, seed):
    dice = random.Random(seed)
    await fake.publish()
    async with fake.syncing():
        for tenant in "ab":
            await fake.seen(fake.crd_ref(tenant), resource=CRDS)
    for last in False, False, True:
        async with fake.syncing():
            for _ in range(100):
                with suppress(ApiError, Unreachable):
                    await stir(fake, dice, ref := dice.choice(REFS))
                    if (source := await fake.get(ref)) and source.get("status"):
                        assert source["status"]["of"] == source.uid
                await asyncio.sleep(dice.choice([0, 0.001]))
            if last:
                await eventually(lambda: converged(fake))

"""Ending a tenancy."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from kubebraid import Client, Conflict, Object, Ref
from kubebraid.controllers.sync.definitions import is_established, resource_of
from kubebraid.controllers.sync.marks import (
    ANCHOR,
    CRDS,
    FINALIZER,
    NAMESPACES,
    PUBLISHED_BY,
    RELEASED,
    TENANT,
    origin_of,
)
from kubebraid.controllers.sync.policy import INERT, SyncError
from kubebraid.controllers.sync.publisher import delete_if_empty
from kubebraid.controllers.sync.sides import Ledger, Side
from kubebraid.kube.resources import spelling_of

# Time for a running sync to see that a tenant was released, and for its last writes to land, in seconds.
SETTLE = 1.0
# Passes after which finalizers that keep coming back are an error.
MAX_PASSES = 10
WRITERS = 8


async def release(
    super_cluster: Client,
    tenant: Client | str,
    *,
    resources: Sequence[str] = (),
    delete_copies: bool = False,
    dry_run: bool = False,
) -> Counter[str]:
    """Stop syncing a tenant, and take the finalizers and the empty CRDs out of it. Safe to repeat.

    The tenant keeps its objects, and the super cluster their copies unless `delete_copies` is set. A tenant
    that is given by name alone is not contacted. `resources` are built-in ones besides ConfigMaps and
    Secrets. Returns how many `objects`, `crds`, `copies` and `namespaces` it dealt with.
    """
    ledger, done = Ledger(dry_run), Counter[str]()
    below, built_in = Side(super_cluster, ledger), [*INERT, *resources]
    originals = await below.list(CRDS)
    if not isinstance(tenant, str):
        above, super_uid = Side(tenant, ledger), await below.uid()
        anchor = await tenant.get(NAMESPACES, Ref(tenant.name, "", ANCHOR), live=True)
        if anchor.uid == super_uid:
            raise SyncError(f"{tenant.name} is the super cluster")
        if RELEASED not in anchor.annotations:
            await above.patch(anchor, {"metadata": {"annotations": {RELEASED: "true"}}})
        offered, crds = {each.name for each in originals}, await above.list(CRDS)
        installed = [each for each in crds if each.labels.get(PUBLISHED_BY) == super_uid]
        synced = [each for each in crds if each in installed or each.name in offered]
        done["objects"] = await _let_go(above, [*built_in, *_served(synced)], dry_run)
        for crd in installed:
            if current := await above.get(CRDS, crd.ref):
                done["crds"] += current.uid == crd.uid and await delete_if_empty(above, current)
    if delete_copies:
        name = tenant if isinstance(tenant, str) else tenant.name
        for resource in *built_in, *_served(originals), NAMESPACES:
            labelled = await below.list(resource, labels=f"{TENANT}={name}")
            copies = [each for each in labelled if _came_from(each, name) and not each.deleting]
            await _for_each(copies, lambda each: _delete(below, each))
            done["namespaces" if resource == NAMESPACES else "copies"] += len(copies)
    return done


def _served(crds: Iterable[Object[Any]]) -> list[str]:
    resources = (resource_of(each["spec"]) for each in crds if is_established(each))
    return [spelling_of(each) for each in resources if each]


def _came_from(copy: Object[Any], tenant: str) -> bool:
    origin = origin_of(copy)
    return origin is not None and origin.ref.cluster == tenant


async def _delete(below: Side, copy: Object[Any]) -> None:
    """Operators keep writing to a copy, which is no reason to give up."""
    for _ in range(MAX_PASSES):
        with suppress(Conflict):
            return await below.delete(copy)
        current = await below.get(spelling_of(copy.resource), copy.ref)
        if not current or origin_of(current) != origin_of(copy):
            return None
        copy = current
    raise SyncError(f"{copy.ref} keeps changing: try again")


async def _let_go(tenant: Side, resources: Sequence[str], dry_run: bool) -> int:
    async def let_go(held: Object[Any]) -> None:
        with suppress(Conflict):
            await tenant.let_go(held)

    freed = set[str]()
    for _ in range(MAX_PASSES):
        await asyncio.sleep(0 if dry_run else SETTLE)
        held = [
            each for name in resources for each in await tenant.list(name) if FINALIZER in each.finalizers
        ]
        await _for_each(held, let_go)
        freed.update(each.uid for each in held)
        if dry_run or not held:
            return len(freed)
    raise SyncError(f"something keeps putting the finalizer {FINALIZER} back in {tenant.name}")


async def _for_each(objects: list[Object[Any]], write: Callable[[Object[Any]], Awaitable[None]]) -> None:
    for start in range(0, len(objects), WRITERS):
        await asyncio.gather(*map(write, objects[start : start + WRITERS]))

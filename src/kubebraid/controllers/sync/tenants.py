"""Which clusters are tenants, and their namespaces in the super cluster."""

import asyncio
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from kubebraid import Controller, Fleet, Informer, Object, Ref
from kubebraid.controllers.sync.marks import ANCHOR, NAMESPACES, RELEASED, Origin, origin_of, super_ref
from kubebraid.controllers.sync.sides import Ledger, Side
from kubebraid.controllers.sync.syncer import Refused


class Tenants:
    """The fleet's clusters, except those that were released and the super cluster under any name."""

    def __init__(self, fleet: Fleet, ledger: Ledger, super_uid: str) -> None:
        self.fleet = fleet
        self.super_uid = super_uid
        self.namespaces: Informer[Any] = fleet.informer(NAMESPACES, metadata_only=True)
        self._ledger = ledger

    def uid(self, name: str) -> str | None:
        """None for a cluster that is no tenant, or has not been reached yet."""
        anchor = self.namespaces.get(Ref(name, "", ANCHOR))
        if anchor is None or anchor.uid == self.super_uid or RELEASED in anchor.annotations:
            return None
        return anchor.uid

    def side(self, name: str) -> Side:
        return Side(self.fleet.cluster(name), self._ledger)


async def is_orphan(tenant: Side, resource: str, origin: Origin) -> bool:
    """Whether the very cluster that a copy came from says that its source is no more."""
    source = await tenant.get(resource, origin.ref)
    return (source is None or source.uid != origin.uid) and await tenant.uid() == origin.cluster_uid


class Namespaces:
    """Makes a super cluster's namespace when a copy first needs it, and deletes it after the tenant's."""

    def __init__(self, tenants: Tenants, below: Side, copies: Informer[Any], patrol: float) -> None:
        self._tenants = tenants
        self._super = below
        self._copies = copies
        self._turns = WeakValueDictionary[Ref, asyncio.Lock]()
        self.controller = Controller(tenants.namespaces, self._sweep, resync=patrol)
        self.controller.watches(copies, _origins)

    def patrol(self, tenant: str) -> None:
        for copy in self._copies.list():
            for ref in _origins(copy):
                if ref.cluster == tenant:
                    self.controller.queue.add(ref)

    async def ensure(self, tenant: Side, tenant_uid: str, name: str) -> None:
        """Returns only if the namespace's copy exists and is this tenant's."""
        ref = Ref(tenant.name, "", name)
        target = super_ref(self._super.name, ref)
        source, copy = self._tenants.namespaces.get(ref), self._copies.get(target)
        if source and copy and not copy.deleting and origin_of(copy) == Origin(ref, source.uid, tenant_uid):
            return
        async with self._turns.setdefault(ref, asyncio.Lock()):
            if not (source := await tenant.get(NAMESPACES, ref)):
                raise Refused(f"the namespace {name} is gone")
            wanted = Origin(ref, source.uid, tenant_uid)
            if not (copy := await self._super.get(NAMESPACES, target)):
                metadata = {"name": target.name, **wanted.mark("namespaces", {})}
                await self._super.create(NAMESPACES, {"metadata": metadata})
            elif not (origin := origin_of(copy)) or origin.cluster_uid != tenant_uid:
                raise Refused(f"the super cluster's namespace {target.name} is not this tenant's", "Conflict")
            elif copy.deleting or origin != wanted:
                raise Refused(f"the super cluster's namespace {target.name} is being deleted")

    async def _sweep(self, ref: Ref) -> None:
        target = super_ref(self._super.name, ref)
        source, copy = self._tenants.namespaces.get(ref), self._copies.get(target)
        origin = origin_of(copy) if copy and not copy.deleting else None
        if not origin or origin.cluster_uid != self._tenants.uid(ref.cluster):
            return
        if source and source.uid == origin.uid:
            return
        copy = await self._super.get(NAMESPACES, target)
        tenant = self._tenants.side(ref.cluster)
        if copy and origin_of(copy) == origin and await is_orphan(tenant, NAMESPACES, origin):
            await self._super.delete(copy)


def _origins(copy: Object[Any]) -> Iterator[Ref]:
    if origin := origin_of(copy):
        yield origin.ref

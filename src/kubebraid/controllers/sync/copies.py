"""The super cluster's copies of one resource, watched once for all tenants."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from kubebraid import Fleet, Informer, Object, Queue, Ref
from kubebraid.controllers.sync.marks import TENANT, origin_of
from kubebraid.controllers.sync.syncer import BY_OWNER, Syncer
from kubebraid.kube.resources import Resource, spelling_of

_BY_TENANT, _BY_UID = "tenant", "uid"
_STRETCH = 200


async def give_way(step: int) -> None:
    """Lets other tenants' work run now and then, during a loop over one's objects."""
    if step % _STRETCH == _STRETCH - 1:
        await asyncio.sleep(0)


class Copies:
    """Tells the queue of a tenant about each change to its copies, and to what they own."""

    def __init__(self, fleet: Fleet, cluster: str, resource: Resource, syncer: Syncer) -> None:
        self.queues: dict[str, Queue] = {}
        indexes: dict[str, Callable[[Object[Any]], Any]] = {_BY_TENANT: lambda each: each.labels.get(TENANT)}
        if syncer.owns:
            indexes[_BY_UID] = lambda each: each.uid
        self.informer = fleet.informer(
            spelling_of(resource), clusters=cluster, labels=TENANT, indexes=indexes
        )
        by_owner = {BY_OWNER: lambda each: [owner.uid for owner in each.owners]}
        self.owned = {
            name: fleet.informer(name, clusters=cluster, metadata_only=True, indexes=by_owner)
            for name in syncer.owns
        }
        self.informers = [self.informer, *self.owned.values()]

    def sources(self, tenant: str) -> Iterator[Ref]:
        """What the tenant's copies were made from."""
        origins = map(origin_of, self.informer.by_index(_BY_TENANT, tenant))
        return (each.ref for each in origins if each and each.ref.cluster == tenant)

    async def run(self) -> None:
        """Until `close`."""
        await asyncio.gather(
            self._follow(self.informer, lambda copy: [copy]),
            *(self._follow(each, self._owners) for each in self.owned.values()),
        )

    def close(self) -> None:
        for informer in self.informers:
            informer.close()

    def _owners(self, owned: Object[Any]) -> list[Object[Any]]:
        return [copy for owner in owned.owners for copy in self.informer.by_index(_BY_UID, owner.uid)]

    async def _follow(
        self, informer: Informer[Any], copies: Callable[[Object[Any]], Iterable[Object[Any]]]
    ) -> None:
        numbers = count()
        async for event in informer.events():
            await give_way(next(numbers))
            for each in filter(None, (event.old, event.new)):
                for origin in filter(None, map(origin_of, copies(each))):
                    if (queue := self.queues.get(origin.ref.cluster)) is not None:
                        queue.add(origin.ref)

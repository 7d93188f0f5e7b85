"""Starting and stopping the parts of syncing as tenants and CRDs come and go."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from kubebraid import ApiError, Fleet, Informer, Object, Unreachable
from kubebraid.controllers.sync.copies import Copies
from kubebraid.controllers.sync.definitions import Kind, kind_of
from kubebraid.controllers.sync.lane import Lane, Setting, in_contact
from kubebraid.controllers.sync.marks import ANCHOR, CRDS, NAMESPACES, TENANT
from kubebraid.controllers.sync.policy import DEFAULT, Policy, SyncError
from kubebraid.controllers.sync.publisher import Publisher
from kubebraid.controllers.sync.sides import Ledger, Side, log
from kubebraid.controllers.sync.syncer import Syncer
from kubebraid.controllers.sync.tenants import Namespaces, Tenants
from kubebraid.kube.resources import Resource

# Between patrols, in seconds. Watches repair most drift at once.
PATROL = 300.0
# Between attempts to reach the super cluster at the start.
START_RETRY = 2.0


class Figures(NamedTuple):
    """Counts by tenant."""

    objects: Counter[str]
    waiting: Counter[str]
    refused: Counter[str]


class Sync:
    """Publishes the CRDs of `super_cluster` in the fleet's other clusters, and syncs their objects.

    `resources` are spelled as for kubectl: `default` is all that is published or has a syncer, and none at
    all leaves only the CRDs. `metadata` are globs of the labels and annotations that go down besides those
    without a prefix.
    """

    def __init__(
        self,
        fleet: Fleet,
        super_cluster: str,
        *,
        resources: Sequence[str] = (DEFAULT,),
        metadata: Sequence[str] = (),
        syncers: Sequence[Syncer] = (),
        patrol: float = PATROL,
        dry_run: bool = False,
    ) -> None:
        if patrol <= 0:
            raise SyncError(f"the time between patrols must be positive, not {patrol:g} s")
        self._fleet = fleet
        self._client = fleet.cluster(super_cluster)
        self._policy = Policy(resources, metadata, syncers)
        self._patrol = patrol
        self._ledger = Ledger(dry_run)
        self._originals: Informer[Any] = fleet.informer(CRDS, clusters=super_cluster)
        self._namespace_copies: Informer[Any] = fleet.informer(
            NAMESPACES, clusters=super_cluster, labels=TENANT, metadata_only=True
        )
        self._supervisor: _Supervisor | None = None
        self._stopping = asyncio.Event()
        # Requests that were sent to change something, by cluster and verb.
        self.writes = self._ledger.writes

    async def synced(self) -> None:
        """Wait until the super cluster has been read. No tenant is waited for."""
        await in_contact([self._originals, self._namespace_copies])

    def figures(self) -> Figures:
        return self._supervisor.figures() if self._supervisor else Figures(Counter(), Counter(), Counter())

    async def run(self) -> None:
        """Work until `stop`, once. Raises `SyncError` for a resource that must not be synced."""
        working = asyncio.create_task(self._work())
        working.add_done_callback(lambda _: self.stop())
        try:
            await self._stopping.wait()
        finally:
            working.cancel()
            await asyncio.wait([working])
            self._supervisor = None
            self._originals.close()
            self._namespace_copies.close()
        if not working.cancelled():
            working.result()

    def stop(self) -> None:
        """Each write stands alone, so work ends at once and the next run completes it."""
        self._stopping.set()

    async def _work(self) -> None:
        below = Side(self._client, self._ledger)
        uid, built_in = await self._reach(below)
        tenants = Tenants(self._fleet, self._ledger, uid)
        namespaces = Namespaces(tenants, below, self._namespace_copies, self._patrol)
        publisher = Publisher(tenants, below, self._originals, self._policy, self._patrol)
        setting = Setting(below, tenants, namespaces, self._policy)
        with closing(tenants.namespaces), closing(publisher):
            self._supervisor = _Supervisor(setting, publisher, built_in, self._patrol)
            await self._supervisor.run(self._originals)

    async def _reach(self, below: Side) -> tuple[str, set[Resource]]:
        while True:
            await self.synced()
            try:
                return await below.uid(), await self._policy.built_in(self._client)
            except (ApiError, Unreachable) as error:
                log.warning("waiting for the super cluster %s: %s", below.name, error)
            await asyncio.sleep(START_RETRY)


class _Running(NamedTuple):
    lane: Lane
    tasks: list[asyncio.Task[None]]


class _Supervisor:
    """Runs a lane for each tenant and kind, so that none is disturbed when another starts or stops."""

    def __init__(
        self, setting: Setting, publisher: Publisher, built_in: set[Resource], patrol: float
    ) -> None:
        self._setting, self._publisher, self._patrol = setting, publisher, patrol
        self._built_in = {Kind(each, each) for each in built_in}
        self._uids: dict[str, str] = {}
        self._lanes: dict[str, dict[Kind, _Running]] = {}
        self._copies: dict[Resource, Copies] = {}
        self._changed: set[str] = set()
        self._wake = asyncio.Event()
        self._group = asyncio.TaskGroup()

    def figures(self) -> Figures:
        figures = Figures(Counter(), Counter(), Counter())
        for tenant, lanes in self._lanes.items():
            figures.objects[tenant] = sum(len(each.lane.sources) for each in lanes.values())
            figures.waiting[tenant] = sum(len(each.lane.controller.queue) for each in lanes.values())
            figures.refused[tenant] = sum(len(each.lane.problems) for each in lanes.values())
        figures.refused.update(ref.cluster for ref in self._publisher.problems if ref.cluster in self._lanes)
        return figures

    async def run(self, originals: Informer[Any]) -> None:
        tenants, start = self._setting.tenants, self._group.create_task
        try:
            async with self._group:
                start(self._publisher.controller.run())
                start(self._setting.namespaces.controller.run())
                start(self._follow(tenants.namespaces, lambda each: [each.cluster] * (each.name == ANCHOR)))
                start(self._follow(self._publisher.installed, lambda each: [each.cluster]))
                start(self._follow(originals, lambda _: self._uids))
                while await self._wake.wait():
                    self._wake.clear()
                    while self._changed:
                        self._arrange(self._changed.pop())
        finally:
            for tenant in list(self._lanes):
                self._stop(tenant, set(self._lanes[tenant]))

    async def _follow(self, informer: Informer[Any], tenants: Callable[[Object[Any]], Iterable[str]]) -> None:
        async for event in informer.events():
            self._changed.update(tenants(event.object))
            self._wake.set()

    def _arrange(self, tenant: str) -> None:
        uid = self._setting.tenants.uid(tenant)
        if tenant in self._uids and self._uids[tenant] != uid:
            log.info("no longer syncing %s", tenant)
            self._stop(tenant, set(self._lanes[tenant]))
            del self._uids[tenant], self._lanes[tenant]
        if uid is None:
            return
        if tenant not in self._uids:
            log.info("syncing %s", tenant)
            self._uids[tenant], self._lanes[tenant] = uid, {}
            self._publisher.patrol(tenant)
            self._setting.namespaces.patrol(tenant)
        try:
            wanted, running = self._kinds(tenant), self._lanes[tenant].keys()
        except (LookupError, TypeError, AttributeError) as error:
            log.warning("cannot read the CRDs of %s: %r", tenant, error)
            return
        self._stop(tenant, running - wanted)
        for kind in wanted - running:
            self._start(tenant, uid, kind)

    def _kinds(self, tenant: str) -> set[Kind]:
        installed = self._publisher.installed.list(cluster=tenant)
        kinds = filter(None, (kind_of(each, self._publisher.original(each.name)) for each in installed))
        return self._built_in | {
            each for each in kinds if self._setting.policy.selects(each.below or each.above)
        }

    def _start(self, tenant: str, uid: str, kind: Kind) -> None:
        start, copies = self._group.create_task, None
        if kind.below and not (copies := self._copies.get(kind.below)):
            syncer = self._setting.policy.syncer(kind.below)
            copies = self._copies[kind.below] = Copies(
                self._setting.tenants.fleet, self._setting.super.name, kind.below, syncer
            )
            start(copies.run())
        lane = Lane(self._setting, tenant, uid, kind, copies)
        if copies:
            copies.queues[tenant] = lane.controller.queue
        self._lanes[tenant][kind] = _Running(
            lane, [start(lane.controller.run()), start(lane.patrol(self._patrol))]
        )

    def _stop(self, tenant: str, kinds: set[Kind]) -> None:
        for kind in kinds:
            lane, tasks = self._lanes[tenant].pop(kind)
            for task in tasks:
                task.cancel()
            lane.controller.stop(grace=0)
            lane.sources.close()
            if kind.below:
                del self._copies[kind.below].queues[tenant]
                if not self._copies[kind.below].queues:
                    self._copies.pop(kind.below).close()

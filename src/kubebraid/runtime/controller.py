"""Reconciling the objects of an informer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from kubebraid.client.errors import Unreachable
from kubebraid.kube.refs import Ref
from kubebraid.kube.status import ApiError, Conflict
from kubebraid.runtime.errors import log
from kubebraid.runtime.events import Event, Reason, Subscription
from kubebraid.runtime.informer import Informer
from kubebraid.runtime.objects import Object
from kubebraid.runtime.queue import Queue
from kubebraid.runtime.watch import Watches

Mapper = Callable[[Object[Any]], Iterable[Ref]]

# How long `stop` lets reconciles finish, in seconds: less than the 30 that a pod gets.
GRACE = 20.0


class Controller:
    """Calls `reconcile(ref)` after each change to an informer's object, and never twice at once for one ref.

    `reconcile` may return the seconds after which to run again. If it raises, it is retried with backoff.
    A cluster's refs wait until every informer has listed that cluster, and are dropped when it leaves.
    """

    def __init__(
        self,
        informer: Informer[Any],
        reconcile: Callable[[Ref], Awaitable[float | None]],
        *,
        workers: int = 32,
        per_cluster: int = 4,
        resync: float | None = None,
    ) -> None:
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self.queue = Queue(per_cluster)
        self._primary = informer
        self._reconcile = reconcile
        self._resync = resync
        self._related: list[tuple[Informer[Any], Mapper]] = []
        self._workers = asyncio.Semaphore(workers)
        self._running: dict[Ref, asyncio.Task[float | None]] = {}
        self._clusters: frozenset[str] = frozenset()
        self._started = False
        self._stopping = asyncio.Event()
        self._grace = 0.0

    def owns(self, informer: Informer[Any]) -> None:
        """Also reconcile an object when one of `informer`'s, which names it as an owner, changes."""
        self.watches(informer, self._owners)

    def watches(self, informer: Informer[Any], refs: Mapper) -> None:
        """Also reconcile `refs(object)`, for the old and the new object, when one of `informer`'s changes."""
        if self._started:
            raise RuntimeError("a controller's informers must be given before it runs")
        self._related.append((informer, refs))

    async def run(self) -> None:
        """Work until `stop`, or until an informer is closed. Cancelling it cancels each reconcile."""
        if self._started:
            raise RuntimeError("a controller runs only once")
        self._started = True
        self._clusters = frozenset(self._primary._watches.roster.members)
        self._regulate()
        fleets = {informer._watches for informer, _ in self._sources}
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._follow(self._primary.events(resync=self._resync), _own_ref)),
                    *(group.create_task(self._follow(each.events(), refs)) for each, refs in self._related),
                    *(group.create_task(self._keep_regulating(each)) for each in fleets),
                    group.create_task(self._dispatch()),
                ]
                await self._stopping.wait()
                for task in tasks:
                    task.cancel()
            if self._running:
                await asyncio.wait(self._running.values(), timeout=self._grace)
        finally:
            for reconcile in self._running.values():
                reconcile.cancel()
            await asyncio.gather(*self._running.values(), return_exceptions=True)
            for cluster in self._clusters:
                self.queue.drop(cluster)

    def stop(self, grace: float = GRACE) -> None:
        """Start no more reconciles. `run` returns when those under way finish, or `grace` runs out."""
        self._grace = grace
        self._stopping.set()

    @property
    def _sources(self) -> list[tuple[Informer[Any], Mapper]]:
        return [(self._primary, _own_ref), *self._related]

    def _owners(self, owned: Object[Any]) -> Iterable[Ref]:
        for owner in owned.owners:
            for namespace in {owned.namespace, ""}:
                found = self._primary.get(Ref(owned.cluster, namespace, owner.name))
                if found and found.uid == owner.uid:
                    yield found.ref

    async def _follow(self, events: Subscription[Any], refs: Mapper) -> None:
        async for event in events:
            for ref in self._concerned(event, refs):
                if ref.cluster in self._clusters:  # or else it is found again when its cluster joins
                    self.queue.add(ref)
        self.stop()

    def _welcome(self, clusters: frozenset[str]) -> None:
        """Through a hub, a cluster's objects can arrive before the news that it joined."""
        for informer, refs in self._sources:
            for each in informer.list():
                for ref in self._concerned(Event("added", None, each), refs):
                    if ref.cluster in clusters:
                        self.queue.add(ref)

    def _concerned(self, event: Event[Any], refs: Mapper) -> list[Ref]:
        found: list[Ref] = []
        for each in event.old, event.new:
            try:
                if each:
                    found += [Ref(*ref) for ref in refs(each)]
            except Exception:
                log.exception("cannot tell which refs %r concerns", each)
        # Nothing happened in the object's own cluster, where a reconcile would take it for deleted.
        out_of_sight = event.reason in (Reason.CLUSTER_LEFT, Reason.UNMIRRORED)
        return [ref for ref in found if not out_of_sight or ref.cluster != event.ref.cluster]

    async def _keep_regulating(self, watches: Watches) -> None:
        while True:
            self._regulate()
            await watches.changed()

    def _regulate(self) -> None:
        """Hold back the clusters about which a cache could mislead, and drop those that left."""
        informers = [informer for informer, _ in self._sources]
        if any(informer.closed for informer in informers):
            self.stop()
            return
        clusters = frozenset(self._primary._watches.roster.members)
        for cluster in self._clusters - clusters:
            self.queue.drop(cluster)
            for ref, reconcile in self._running.items():
                if ref.cluster == cluster:
                    reconcile.cancel()
        if joined := clusters - self._clusters:
            self._welcome(joined)
        self._clusters = clusters
        held: set[str] = set()
        for informer in informers:
            gaps = informer.gaps
            held.update(cluster for cluster, gap in gaps.items() if gap.state != "stale")
            # It may serve clusters that it does not follow. They wait for its lists, unless those fail.
            if informer is not self._primary and any(gap.state == "syncing" for gap in gaps.values()):
                held.update(clusters - informer.clusters)
        self.queue.hold(held)

    async def _dispatch(self) -> None:
        while await self._workers.acquire():
            ref = await self.queue.get()
            self._running[ref] = task = asyncio.create_task(self._call(ref), name=f"reconcile {ref}")
            task.add_done_callback(partial(self._finish, ref))

    async def _call(self, ref: Ref) -> float | None:
        delay = await self._reconcile(ref)
        return None if delay is None else float(delay)

    def _finish(self, ref: Ref, task: asyncio.Task[float | None]) -> None:
        del self._running[ref]
        self._workers.release()
        error = None if task.cancelled() else task.exception()
        failed, wanted = task.cancelled() or error is not None, ref.cluster in self._clusters
        self.queue.done(ref, failed=failed and wanted)
        if isinstance(error, Conflict):
            log.debug("reconciling %s met a newer version: %s", ref, error)
        elif isinstance(error, ApiError | Unreachable):
            log.warning("reconciling %s failed: %s", ref, error)
        elif error:
            log.error("reconciling %s failed", ref, exc_info=error)
        elif wanted and not failed and (delay := task.result()) is not None:
            self.queue.add(ref, delay)


def _own_ref(each: Object[Any]) -> list[Ref]:
    return [each.ref]

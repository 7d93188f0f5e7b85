"""One list-watch loop's steps, applied to a watch's store: from a cluster, or from a hub for many."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby
from typing import Any, Protocol

from kubebraid.client.backoff import Backoff
from kubebraid.client.errors import Unreachable
from kubebraid.client.listwatch import (
    Changes,
    Deleted,
    Failed,
    Listed,
    ListWatch,
    Page,
    Relisting,
    Source,
    Step,
    Watching,
)
from kubebraid.kube.refs import Ref
from kubebraid.kube.status import ApiError, NotFound
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.errors import UnknownResource, log
from kubebraid.runtime.events import Reason
from kubebraid.runtime.fates import find_reasons
from kubebraid.runtime.objects import HUB_VERSION, Object
from kubebraid.runtime.reader import Reader
from kubebraid.runtime.roster import Roster
from kubebraid.runtime.scope import SYNCING, Gap, Scope
from kubebraid.runtime.store import Store

# Between looks for a resource that a server lacks. Each is one small conditional request.
RESOLVE_RETRY = (0.25, 5.0)


class Sink(Protocol):
    """The watch that a feed fills."""

    scope: Scope
    whole: bool
    store: Store
    roster: Roster
    slots: asyncio.Semaphore

    def put(self, objects: list[Object[Any]]) -> None: ...
    def remove(self, objects: Iterable[Object[Any]], reason: Reason) -> None: ...
    def progressed(self) -> None: ...


class Feed:
    """Follows one namespace, or all, of one cluster. Only a complete list or an event removes an object."""

    def __init__(self, sink: Sink, endpoint: Endpoint, namespace: str, labels: str) -> None:
        self._sink = sink
        self._endpoint = endpoint
        self._namespace = namespace
        self._labels = labels
        self._listed: set[str] = set()
        self._trouble = ""
        self._unseen: set[Ref] = set()
        self._source: Source | None = None

    def gap(self, cluster: str) -> Gap | None:
        if self._trouble:
            return Gap("stale" if cluster in self._listed else "missing", self._trouble)
        return None if cluster in self._listed else SYNCING

    def members_changed(self) -> None:
        """The roster changed."""

    async def run(self) -> None:
        backoff = Backoff(*RESOLVE_RETRY)
        while True:
            try:
                await self._start()
            except UnknownResource as error:
                self._listed.clear()
                self._sink.remove(self._held(self._endpoint.cluster or None), Reason.UNMIRRORED)
                self._report(str(error))
            except (ApiError, Unreachable) as error:
                self._report(str(error))
            except (ValueError, LookupError) as error:
                self._report(f"the server's objects cannot be read: {error!r}")
            await asyncio.sleep(backoff.delay())

    async def _start(self) -> None:
        sink, endpoint = self._sink, self._endpoint
        resource = await endpoint.resolve(sink.scope.resource)
        if not resource.watchable:
            raise UnknownResource(f"{resource.name} cannot be watched")
        if self._namespace and not resource.namespaced:
            raise UnknownResource(f"{resource.name} are in no namespace, so `namespaces` cannot select them")
        self._source = Source(resource, self._namespace, self._labels, sink.scope.fields, not sink.whole)
        self._reader = Reader(resource, endpoint.cluster, hub=endpoint.hub, whole=sink.whole)
        await self._follow(self._source)

    async def _follow(self, source: Source) -> None:
        async with aclosing(self._loop(source).follow()) as steps:
            async for step in steps:
                if isinstance(step, Failed) and isinstance(step.error, NotFound):
                    self._endpoint.lacks(self._sink.scope.resource)  # perhaps only in this version
                    raise step.error
                await self._apply(step)
                del step  # it holds the buffer that it was read from

    def _loop(self, source: Source) -> ListWatch[Any]:
        reader = self._reader
        return ListWatch(self._endpoint.api, source, reader.item, reader.version_of, self._sink.slots)

    async def _apply(self, step: Step[Any]) -> None:
        match step:
            case Changes(events):
                for deleted, run in groupby(events, lambda event: type(event) is Deleted):
                    items = [event.object for event in run]
                    if deleted:
                        await self._remove(items)
                    else:
                        self._sink.put(self._news(self._reader.read(items)))
            case Relisting():
                self._unseen = {each.ref for each in self._held(self._endpoint.cluster or None)}
            case Page(items):
                self._put_page(items, self._unseen)
            case Listed():
                unseen, self._unseen = self._unseen, set()
                await self._sweep(unseen)
                self._trouble = ""
                self._sink.progressed()
            case Watching():
                self._report("")
            case Failed(error):
                self._report(str(error))

    def _put_page(self, items: list[Any], unseen: set[Ref]) -> None:
        objects = self._reader.read(items)
        if unseen:
            unseen.difference_update(each.ref for each in objects)
        self._sink.put(objects)

    def _news(self, objects: list[Object[Any]]) -> list[Object[Any]]:
        """Those of a watch's objects that no list has overtaken."""
        return objects

    async def _sweep(self, unseen: set[Ref]) -> None:
        await self._remove_absent(self._endpoint, self._stored(unseen))
        self._listed.add(self._endpoint.cluster)

    async def _remove(self, items: list[Any]) -> None:
        await self._remove_absent(self._endpoint, self._reader.read(items))

    async def _remove_absent(self, endpoint: Endpoint, objects: list[Object[Any]]) -> None:
        """Remove objects of which the server said no more than that they are not in scope."""
        if not self._sink.scope.can_be_left:
            self._sink.remove(objects, Reason.DELETED)
            return
        for each, reason in zip(objects, await find_reasons(endpoint, objects), strict=True):
            self._sink.remove([each], reason)

    def _held(self, cluster: str | None) -> list[Object[Any]]:
        return list(self._sink.store.scan(cluster, self._namespace or None))

    def _stored(self, refs: Iterable[Ref]) -> list[Object[Any]]:
        return [each for ref in sorted(refs) if (each := self._sink.store.get(ref))]

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            if trouble:
                where = self._endpoint.cluster or "the hub"
                log.warning("cannot follow %s from %s: %s", self._sink.scope.resource, where, trouble)
            self._trouble = trouble
            self._sink.progressed()


class HubFeed(Feed):
    """Follows all clusters on one connection.

    A fleet list leaves out the clusters that the hub has not synced, so it proves no absence. A list of one
    cluster fails instead. So a cluster that syncs later, or lacks objects after a relist, is listed alone;
    revisions are one sequence, which tells exactly where the watch takes over from that list.
    """

    def __init__(self, sink: Sink, endpoint: Endpoint, namespace: str, labels: str) -> None:
        super().__init__(sink, endpoint, namespace, labels)
        self._applying = asyncio.Lock()
        self._nudge = asyncio.Event()
        self._in_list: set[str] = set()
        self._relisting = True
        self._listed_at: dict[str, int] = {}
        self._refusals: dict[str, str] = {}

    def gap(self, cluster: str) -> Gap | None:
        if self._trouble or not self._source:
            return super().gap(cluster)
        upstream = self._upstream(cluster)
        if cluster in self._listed or (upstream and upstream.state != "stale"):
            return upstream
        return Gap("missing", self._refusals[cluster]) if cluster in self._refusals else SYNCING

    def members_changed(self) -> None:
        self._listed &= self._mirrored()
        self._in_list &= self._mirrored()
        self._nudge.set()

    def _upstream(self, cluster: str) -> Gap | None:
        member = self._sink.roster.members.get(cluster)
        return member.status.gap(self._source.resource) if member and self._source else SYNCING

    def _mirrored(self) -> set[str]:
        """The clusters in scope whose objects the hub has."""
        return {
            name
            for name, member in self._sink.roster.members.items()
            if self._sink.scope.covers(name, member.labels)
            and ((gap := self._upstream(name)) is None or gap.state == "stale")
        }

    async def _follow(self, source: Source) -> None:
        self._relisting = True
        catching_up = asyncio.create_task(self._catch_up(source))
        try:
            await super()._follow(source)
        finally:
            catching_up.cancel()

    async def _apply(self, step: Step[Any]) -> None:
        async with self._applying:
            if isinstance(step, Relisting):
                self._relisting, self._in_list = True, self._mirrored()
                self._listed_at.clear()
            await super()._apply(step)

    def _news(self, objects: list[Object[Any]]) -> list[Object[Any]]:
        if not (listed_at := self._listed_at):
            return objects
        return [
            o for o in objects if int(o.resource_version[len(HUB_VERSION) :]) > listed_at.get(o.cluster, 0)
        ]

    async def _remove(self, items: list[Any]) -> None:
        for item, each in zip(items, self._reader.read(items), strict=True):
            self._sink.remove(self._news([each]), Reason(self._reader.removal(item) or Reason.DELETED))

    async def _sweep(self, unseen: set[Ref]) -> None:
        by_cluster = defaultdict(list)
        for each in self._stored(unseen):
            by_cluster[each.cluster].append(each)
        self._listed = self._in_list - by_cluster.keys()
        for cluster, objects in by_cluster.items():
            if not (member := self._sink.roster.members.get(cluster)):
                self._sink.remove(objects, Reason.CLUSTER_LEFT)
            elif not self._sink.scope.covers(cluster, member.labels):
                self._sink.remove(objects, Reason.UNSELECTED)
        self._relisting = False
        self._nudge.set()

    async def _catch_up(self, source: Source) -> None:
        backoff = Backoff(*RESOLVE_RETRY)
        while await self._nudge.wait():
            self._nudge.clear()
            for cluster in sorted(self._mirrored() - self._listed):
                async with self._applying:
                    if self._relisting:
                        break
                    try:
                        await self._list_alone(source, cluster)
                        self._refusals.pop(cluster, None)
                        backoff.reset()
                    except (ApiError, Unreachable, ValueError, LookupError) as error:
                        self._refusals[cluster] = str(error)
                        self._nudge.set()
                self._sink.progressed()
            if self._nudge.is_set() and self._refusals:
                await asyncio.sleep(backoff.delay())

    async def _list_alone(self, source: Source, cluster: str) -> None:
        labels = self._sink.scope.labels_at_hub(frozenset([cluster]))
        unseen = {each.ref for each in self._held(cluster)}
        async with aclosing(self._loop(replace(source, labels=labels)).list()) as steps:
            async for step in steps:
                if isinstance(step, Page):
                    self._put_page(step.items, unseen)
                elif isinstance(step, Listed):
                    self._listed_at[cluster] = int(step.cursor)
        if cluster in self._mirrored():  # or else the list may be empty only because it selected no cluster
            await self._remove_absent(self._sink.roster.members[cluster].endpoint, self._stored(unseen))
            self._listed.add(cluster)
        elif unseen:
            member = cluster in self._sink.roster.members
            self._sink.remove(self._stored(unseen), Reason.UNSELECTED if member else Reason.CLUSTER_LEFT)

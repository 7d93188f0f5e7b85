"""One list-watch loop's steps, applied to a watch's store: from a cluster, or from a hub for many."""

import asyncio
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
from kubebraid.runtime.roster import Member, Roster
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
            except Exception as error:  # a feed that ended would leave a frozen cache with no gap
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
        await self._remove_absent(self._stored(unseen))
        self._listed.add(self._endpoint.cluster)

    async def _remove(self, items: list[Any]) -> None:
        await self._remove_absent(self._reader.read(items))

    async def _remove_absent(self, objects: list[Object[Any]]) -> None:
        """Remove objects of which the server said no more than that they are not in scope."""
        if self._sink.scope.can_be_left:
            await self._remove_asking(self._endpoint, objects, Reason.UNSELECTED)
        else:
            self._sink.remove(objects, Reason.DELETED)

    async def _remove_asking(self, endpoint: Endpoint, objects: list[Object[Any]], otherwise: Reason) -> None:
        for each, reason in zip(objects, await find_reasons(endpoint, objects, otherwise), strict=True):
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
    cluster fails instead. So a cluster is listed alone if it syncs later, lacks objects after a relist, or
    is mirrored in only some namespaces; revisions are one sequence, which tells exactly where the watch
    takes over from that list.
    """

    def __init__(self, sink: Sink, endpoint: Endpoint, namespace: str, labels: str) -> None:
        super().__init__(sink, endpoint, namespace, labels)
        self._applying = asyncio.Lock()
        self._nudge = asyncio.Event()
        self._in_list: set[str] = set()
        self._relisting = True
        self._listed_at: dict[str, int] = {}
        self._refusals: dict[str, str] = {}
        self._lacking: set[str] = set()  # clusters with cached objects that the last fleet list did not have
        self._partial: dict[str, str] = {}

    def gap(self, cluster: str) -> Gap | None:
        if self._trouble or not self._source:
            return super().gap(cluster)
        upstream = self._upstream(self._sink.roster.members.get(cluster))
        if cluster in self._listed or (upstream and upstream.state != "stale"):
            return upstream
        return Gap("missing", self._refusals[cluster]) if cluster in self._refusals else SYNCING

    def members_changed(self) -> None:
        known, self._partial = self._partial, self._partly_mirrored()
        unchanged = self._mirrored() - {name for name, _ in self._partial.items() - known.items()}
        self._listed &= unchanged
        self._in_list &= unchanged
        self._refusals = {name: why for name, why in self._refusals.items() if name in unchanged}
        # The hub sends no events for objects that it does not have.
        for cluster in sorted(self._lacking):
            self._dismiss(cluster, self._sink.roster.members.get(cluster))
        self._nudge.set()

    def _dismiss(self, cluster: str, member: Member | None) -> bool:
        """Remove a cluster's objects if it has left the fleet or the scope."""
        if member and self._sink.scope.covers(cluster, member.labels):
            return False
        self._sink.remove(self._held(cluster), Reason.UNSELECTED if member else Reason.CLUSTER_LEFT)
        self._lacking.discard(cluster)
        return True

    def _upstream(self, member: Member | None) -> Gap | None:
        return member.status.gap(self._source.resource) if member and self._source else SYNCING

    def _mirrored(self) -> set[str]:
        """The clusters in scope whose objects the hub has."""
        return {
            name
            for name, member in self._sink.roster.members.items()
            if self._sink.scope.covers(name, member.labels)
            and ((gap := self._upstream(member)) is None or gap.state == "stale")
        }

    def _partly_mirrored(self) -> dict[str, str]:
        """The clusters in which the hub may not mirror this feed's namespace, with what it says of each."""
        if not (self._namespace and self._source):
            return {}
        members, resource = self._sink.roster.members, self._source.resource
        return {name: what for name, each in members.items() if (what := each.status.left_out(resource))}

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
                self._relisting, self._partial = True, self._partly_mirrored()
                self._in_list = self._mirrored() - self._partial.keys()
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
        self._lacking = {each.cluster for each in self._stored(unseen)}
        self._listed = self._in_list - self._lacking
        self._relisting = False
        self.members_changed()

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
                    except Exception as error:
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
        if unseen:
            # The list is empty too if it selected no cluster, and the roster may not have heard of that yet.
            self._lacking.add(cluster)
            member = await self._sink.roster.latest(cluster)
            if self._dismiss(cluster, member) or not member:
                return
            gap = self._upstream(member)
            if gap and gap.state != "stale":
                return
            # What a hub lacks may only be outside its mirror, so the cluster itself is asked.
            scope = self._sink.scope
            otherwise = Reason.UNSELECTED if scope.can_be_left or scope.cluster_labels else Reason.UNMIRRORED
            await self._remove_asking(member.endpoint, self._stored(unseen), otherwise)
        self._lacking.discard(cluster)
        if cluster in self._mirrored():
            self._listed.add(cluster)

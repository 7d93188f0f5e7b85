"""The watches of a fleet, each shared by all the informers that it can serve."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from kubebraid.runtime.cache import Cache
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.errors import log
from kubebraid.runtime.events import Reason
from kubebraid.runtime.feeds import Feed, HubFeed
from kubebraid.runtime.objects import Json, Object, is_older
from kubebraid.runtime.reader import transformed
from kubebraid.runtime.roster import Roster
from kubebraid.runtime.scope import Gap, Scope
from kubebraid.runtime.store import Store

Transform = Callable[[Json], Json]

# Each list in flight holds a page of a few megabytes.
CONCURRENT_LISTS = 4

_SEVERITY = ("stale", "syncing", "missing")


class Wish(NamedTuple):
    """All that decides which watch can serve an informer."""

    scope: Scope
    whole: bool
    transform: Transform | None


class _FeedKey(NamedTuple):
    endpoint: Endpoint
    namespace: str
    labels: str


class Watch:
    """The objects of one scope, passed on to each cache. Its feeds come and go with the fleet's clusters."""

    def __init__(self, wish: Wish, watches: "Watches") -> None:
        self.scope, self.whole, self._transform = wish
        self.store = Store()
        self.roster = watches.roster
        self.slots = watches.slots
        self.caches: list[Cache] = []
        self.clusters: set[str] = set()
        self._watches = watches
        self._feeds: dict[_FeedKey, tuple[Feed, asyncio.Task[None]]] = {}
        self._by_cluster: dict[str, list[Feed]] = {}
        self.refresh()

    def gap(self, cluster: str) -> Gap | None:
        if cluster not in self.clusters:
            named = cluster in (self.scope.clusters or ()) and cluster not in self.roster.members
            return Gap("missing", "the fleet has no such cluster") if named else None
        gaps = [
            gap for feed in self._by_cluster["" if self.roster.hub else cluster] if (gap := feed.gap(cluster))
        ]
        return max(gaps, key=lambda gap: _SEVERITY.index(gap.state), default=None)

    def refresh(self) -> None:
        """Run the feeds that the roster now calls for."""
        members = self.roster.members
        self.clusters = {name for name, member in members.items() if self.scope.covers(name, member.labels)}
        wanted = self._wanted()
        for key in self._feeds.keys() - wanted:
            self._feeds.pop(key)[1].cancel()
        self._by_cluster = {name: [] for name in ("", *self.clusters)}
        for key in wanted:
            if key not in self._feeds:
                feed = (HubFeed if key.endpoint.hub else Feed)(self, *key)
                self._feeds[key] = feed, self._watches.spawn(feed)
            self._by_cluster[key.endpoint.cluster].append(feed := self._feeds[key][0])
            feed.members_changed()
        # A hub's running watch reports departures itself, in order with its other events.
        if not self.roster.hub or self.roster.restricted:
            for cluster in self.store.clusters.keys() - self.clusters:
                self.remove(list(self.store.scan(cluster)), self._why_not(cluster))
        self.progressed()

    def _wanted(self) -> list[_FeedKey]:
        scope, roster = self.scope, self.roster
        if roster.hub:
            names = frozenset(self.clusters) if roster.restricted else scope.clusters
            sources = [(roster.hub, scope.labels_at_hub(names))] if names is None or names else []
        else:
            sources = [(roster.members[name].endpoint, scope.labels) for name in sorted(self.clusters)]
        namespaces = [""] if scope.namespaces is None else sorted(scope.namespaces)
        return [_FeedKey(endpoint, each, labels) for endpoint, labels in sources for each in namespaces]

    def _why_not(self, cluster: str) -> Reason:
        return Reason.UNSELECTED if cluster in self.roster.members else Reason.CLUSTER_LEFT

    def attach(self, cache: Cache, reason: Reason) -> None:
        """Bring `cache` to this watch's state. What it holds beyond that goes, cluster by cluster."""
        # An absence proves a deletion only if it would have at each move since the cluster was last listed.
        earlier = cache.leftovers if reason is Reason.DELETED else {}
        cache.leftovers = dict.fromkeys(cache.store.clusters, reason) | earlier
        self.caches.append(cache)
        held = cache.store.get
        cache.put([new for new in self.store.scan() if not ((old := held(new.ref)) and is_older(new, old))])
        self.progressed()

    def put(self, objects: list[Object[Any]]) -> None:
        if self._transform:
            objects = [_transform(each, self._transform) for each in objects]
        _, changed = self.store.put(objects)
        for cache in self.caches:
            cache.put(changed)

    def remove(self, objects: Iterable[Object[Any]], reason: Reason) -> None:
        for each in objects:
            self.store.remove(ref := each.ref)
            for cache in self.caches:
                cache.remove(ref, reason)

    def progressed(self) -> None:
        for cache in self.caches:
            for cluster, reason in list(cache.leftovers.items()):
                if cluster not in self.clusters:
                    reason = self._why_not(cluster)
                elif self.gap(cluster):
                    continue
                del cache.leftovers[cluster]
                for ref in [each.ref for each in cache.store.scan(cluster)]:
                    if self.store.get(ref) is None:
                        cache.remove(ref, reason)
        self._watches.pulse()

    def close(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1][1].cancel()


def _transform(original: Object[Any], transform: Transform) -> Object[Any]:
    try:
        return transformed(original, transform)
    except Exception:
        log.exception("the transform failed for %r, which is cached as it came", original)
        return original


class Watches:
    """Runs as few watches as serve every informer: a metadata-only one rides on a whole one."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.slots = asyncio.Semaphore(CONCURRENT_LISTS)
        self.serving: dict[Cache, Watch] = {}
        self.closed = False
        self._wishes: dict[Cache, Wish] = {}
        self._running: dict[Wish, Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        roster.changed = self._refresh

    def assign(self, cache: Cache, wish: Wish) -> None:
        if self.closed:
            raise RuntimeError("the fleet is closed")
        self._wishes[cache] = wish
        self._arrange()

    def release(self, cache: Cache) -> None:
        if self._wishes.pop(cache, None):
            self.serving.pop(cache).caches.remove(cache)
            self._arrange()
        for subscription in cache.subscriptions:
            subscription.close()

    def _arrange(self) -> None:
        wishes = set(self._wishes.values())
        for cache, wish in self._wishes.items():
            if not wish.transform and (richer := wish._replace(whole=True)) in wishes:
                wish = richer
            if wish not in self._running:
                self._running[wish] = Watch(wish, self)
            old, new = self.serving.get(cache), self._running[wish]
            if old is not new:
                if old:
                    old.caches.remove(cache)
                self.serving[cache] = new
                certain = old and old.scope == new.scope and not new.scope.can_be_left
                new.attach(cache, Reason.DELETED if certain else Reason.UNSELECTED)
        for wish in [wish for wish, watch in self._running.items() if not watch.caches]:
            self._running.pop(wish).close()
        self.pulse()

    def _refresh(self) -> None:
        for watch in self._running.values():
            watch.refresh()
        self.pulse()

    def spawn(self, feed: Feed) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(feed.run()))
        task.add_done_callback(self._tasks.discard)
        return task

    def pulse(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def changed(self) -> None:
        """Wait until the clusters, or any informer's gaps, may have changed."""
        await self._changed.wait()

    async def close(self) -> None:
        self.closed = True
        caches, self._wishes = list(self._wishes), {}
        self.serving.clear()
        for cache in caches:
            self.release(cache)
        while self._running:
            self._running.popitem()[1].close()
        self.pulse()
        await asyncio.gather(*self._tasks, return_exceptions=True)

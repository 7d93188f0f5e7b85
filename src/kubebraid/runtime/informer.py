"""A cache of one resource across a fleet."""

import asyncio
import builtins
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from types import EllipsisType
from typing import Generic

import msgspec

from kubebraid.kube.refs import Ref
from kubebraid.kube.status import NotFound
from kubebraid.runtime.cache import Cache
from kubebraid.runtime.errors import KeyCollision
from kubebraid.runtime.events import Subscription
from kubebraid.runtime.fetcher import Fetcher
from kubebraid.runtime.objects import Object, T, is_older
from kubebraid.runtime.scope import Gap, Names, name_set
from kubebraid.runtime.watch import Watch, Watches, Wish

# How long `synced` waits for first lists by default, in seconds.
SYNC_PATIENCE = 60.0


class Informer(Generic[T]):
    """Converges on each cluster, and says where it has not. Made by `Fleet.informer`.

    An object's identity is its `Ref`. Trouble with one cluster changes nothing in another, and removes
    nothing from that one.
    """

    def __init__(self, watches: Watches, wish: Wish, cache: Cache) -> None:
        self._watches = watches
        self._wish = wish
        self._cache = cache
        self._fetcher = Fetcher()
        watches.assign(cache, wish)

    def __len__(self) -> int:
        return len(self._cache.store)

    def __bool__(self) -> bool:
        return True

    @property
    def closed(self) -> bool:
        return self._cache not in self._watches.serving

    @property
    def _watch(self) -> Watch:
        if self.closed:
            raise RuntimeError(f"the informer for {self._wish.scope.resource} is closed")
        return self._watches.serving[self._cache]

    @property
    def clusters(self) -> frozenset[str]:
        """The fleet's clusters that it follows."""
        return frozenset(self._watch.clusters)

    @property
    def gaps(self) -> dict[str, Gap]:
        """The clusters whose objects are missing or stale right now."""
        watch = self._watch
        return {
            name: gap
            for name in sorted({*watch.clusters, *(watch.scope.clusters or ())})
            if (gap := watch.gap(name))
        }

    async def synced(self, timeout: float | None = SYNC_PATIENCE) -> dict[str, Gap]:
        """Wait until each cluster is listed or has failed, at most `timeout` seconds, and return `gaps`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while any(gap.state == "syncing" for gap in self.gaps.values()):
                    await self._watches.changed()
        return self.gaps

    def get(self, ref: Ref) -> Object[T] | None:
        return self._cache.store.get(ref)

    def list(self, *, cluster: str | None = None, namespace: str | None = None) -> builtins.list[Object[T]]:
        """The cached objects, in no particular order."""
        return list(self._cache.store.scan(cluster, namespace))

    def get_by_key(self, key: Hashable) -> Object[T] | None:
        """The one object to which the informer's `key` function gives `key`. Raises `KeyCollision`."""
        if None not in self._cache.indexes:
            raise LookupError("this informer was made without `key`")
        refs = self._cache.indexes[None][key]
        if len(refs) > 1:
            raise KeyCollision(key, refs)
        return self.get(refs[0]) if refs else None

    def by_index(self, name: str, value: Hashable) -> builtins.list[Object[T]]:
        """The objects to which the function `indexes[name]` gives `value`, ordered by ref."""
        if name not in self._cache.indexes:
            raise LookupError(f"this informer has no index {name!r}")
        return [each for ref in self._cache.indexes[name][value] if (each := self.get(ref))]

    async def fetch(self, ref: Ref) -> Object[T]:
        """The whole, untransformed object, never older than the cached one. `NotFound` if none is cached."""
        while True:
            whole = await self._fetch(ref)
            if not ((seen := self.get(ref)) and is_older(whole, seen)):  # the watch can overtake a request
                return whole

    async def _fetch(self, ref: Ref) -> Object[T]:
        seen, members = self.get(ref), self._watch.roster.members
        if seen is None or ref.cluster not in members:
            raise NotFound(f"the informer for {self._wish.scope.resource} does not hold {ref}")
        if seen._content is not None and not seen._shared.transformed:
            return seen
        whole = self._watch.store.get(ref)
        if (
            not whole
            or whole._content is None
            or self._wish.transform
            or whole.resource_version != seen.resource_version
        ):
            whole = await self._fetcher.fetch(members[ref.cluster].endpoint, seen)
        return msgspec.structs.replace(whole, _type=seen._type)

    def events(self, *, resync: float | None = None) -> Subscription[T]:
        """The current objects, then each change. Every `resync` seconds, all objects once more."""
        if resync is not None and resync <= 0:
            raise ValueError(f"resync must be a positive number of seconds, not {resync}")
        subscription = Subscription[T](self._cache.store.scan, resync)
        self._cache.subscriptions.add(subscription)
        if self.closed:
            subscription.close()
        return subscription

    def select(
        self,
        *,
        labels: str | None = None,
        fields: str | None = None,
        namespaces: Names | EllipsisType = ...,
        clusters: Names | EllipsisType = ...,
    ) -> None:
        """Change the given parts of what it follows. `synced` waits for the difference to be emitted."""
        scope = self._watch.scope
        if labels is not None:
            scope = scope.with_labels(labels)
        if fields is not None:
            scope = scope.with_fields(fields)
        if namespaces is not ...:
            scope = replace(scope, namespaces=name_set(namespaces))
        if clusters is not ...:
            scope = replace(scope, clusters=name_set(clusters))
        self._wish = self._wish._replace(scope=scope)
        self._watches.assign(self._cache, self._wish)

    def close(self) -> None:
        """Stop following, and end its subscriptions. The watch ends with its last informer."""
        self._watches.release(self._cache)

"""Changes, and each subscriber's backlog of them."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import StrEnum
from typing import Generic, Literal, Self, cast

from msgspec import Struct

from kubebraid.kube.fleet import Removal
from kubebraid.kube.refs import Ref
from kubebraid.runtime.objects import Object, T

# A subscriber this many events behind gets later changes to each object merged into one.
BACKLOG = 1000


class Reason(StrEnum):
    """Why an object left an informer. Only `DELETED` says that it is gone from its cluster."""

    DELETED = "deleted"
    UNSELECTED = Removal.UNSELECTED.value
    CLUSTER_LEFT = Removal.CLUSTER_LEFT.value
    UNMIRRORED = Removal.UNMIRRORED.value  # the hub stopped mirroring it, or its resource is no longer served


class Event(Struct, Generic[T], frozen=True, gc=False):
    """`old` is what the subscriber saw last, if anything. A deletion has a `reason` and no `new`."""

    type: Literal["added", "modified", "deleted", "resync"]
    old: Object[T] | None
    new: Object[T] | None
    reason: Reason | None = None

    @property
    def object(self) -> Object[T]:
        """The latest version there is."""
        return cast(Object[T], self.new or self.old)

    @property
    def ref(self) -> Ref:
        return self.object.ref


class Subscription(Generic[T]):
    """The current objects as added, then every change, in order for each object.

    Beyond `BACKLOG`, changes to one object are merged, so memory is bounded by the number of objects and
    whoever applies each event still arrives at the informer's state. Dropping it unsubscribes.
    """

    def __init__(self, current: Callable[[], Iterable[Object[T]]], resync: float | None) -> None:
        self._current = current
        self._resync = resync
        self._exact = deque[Event[T]](Event("added", None, each) for each in current())
        self._merged = OrderedDict[Ref, list[Event[T]]]()
        self._arrived = asyncio.Event()
        self._closed = False
        self._plan_resync()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event[T]:
        while not self._exact:
            if self._merged:
                self._exact.extend(self._merged.popitem(last=False)[1])
            elif self._closed:
                raise StopAsyncIteration
            elif self._resync_at is not None and self._resync_at <= asyncio.get_running_loop().time():
                self._exact.extend(Event("resync", each, each) for each in self._current())
                self._plan_resync()
                await asyncio.sleep(0)  # a subscriber that never waits must not starve the informer
            else:
                self._arrived.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._resync_at):
                        await self._arrived.wait()
        return self._exact.popleft()

    def close(self) -> None:
        """End the iteration once the backlog is read."""
        self._closed = True
        self._arrived.set()

    def _plan_resync(self) -> None:
        self._resync_at = self._resync and asyncio.get_running_loop().time() + self._resync

    def _push(self, events: Iterable[Event[T]]) -> None:
        if self._closed:
            return
        for event in events:
            if self._merged or len(self._exact) >= BACKLOG:
                self._merge(event)
            else:
                self._exact.append(event)
        self._arrived.set()

    def _merge(self, event: Event[T]) -> None:
        # At most two for a name: the end of one object, and the start of its successor.
        waiting = self._merged.setdefault(ref := event.ref, [])
        if not waiting or waiting[-1].type == "deleted":
            waiting.append(event)
            return
        earlier = waiting.pop()
        if event.type == "modified":
            waiting.append(Event(earlier.type, earlier.old, event.new))
        elif earlier.type == "modified":
            waiting.append(Event("deleted", earlier.old, None, event.reason))
        elif not waiting:
            del self._merged[ref]

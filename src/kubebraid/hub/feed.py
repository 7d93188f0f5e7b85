"""Dispatching one resource's changes to its watchers."""

import asyncio
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum

from kubebraid.hub.documents import Content
from kubebraid.hub.packing import Packer
from kubebraid.hub.selection import Selection, slots_of
from kubebraid.kube.status import Expired
from kubebraid.store.contract import Change, Compacted, Log

# A deleted entry under this key marks the revision at which members' labels last changed.
FENCE = ""
# A watcher that falls this far behind loses its queue, and later reads on from the log.
MAX_QUEUED_BYTES = 8 << 20
DELIVERY_BYTES = 512 << 10


class EventType(Enum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    DELETED = "DELETED"
    UNSELECTED = "left the selector"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this one is used for every event


class Update:
    """A committed change, shared by all watchers so that it is unpacked, parsed and encoded once."""

    __slots__ = ("_after", "_before", "_packer", "change", "encodings", "size", "terms")

    def __init__(
        self, change: Change, packer: Packer, document: bytes = b"", terms: Sequence[int] = ()
    ) -> None:
        self.change = change
        self.terms = terms
        self.size = len(document) or packer.unpacked_size(change.body)
        self.encodings: dict[Hashable, bytes] = {}
        self._packer = packer
        self._after = Content(document) if document else None
        self._before: Content | None = None

    def after(self) -> Content:
        if self._after is None:
            self._after = Content(self._packer.unpack(self.change.body))
        return self._after

    def before(self) -> Content:
        if self._before is None:
            assert self.change.previous
            self._before = Content(self._packer.unpack(self.change.previous))
        return self._before

    def seen_through(self, selection: Selection) -> EventType | None:
        key, _, deleted, _, previous = self.change
        if selection.reads_key and not selection.admits(key):
            return None
        was, now = previous is not None, not deleted
        if selection.reads_document:
            was = was and selection.accepts(key, self.before())
            now = now and selection.accepts(key, self.after())
        if now:
            return EventType.MODIFIED if was else EventType.ADDED
        if was:
            return EventType.DELETED if deleted else EventType.UNSELECTED
        return None


Event = tuple[EventType, Update]


class Feed:
    """Watchers are indexed, so a change costs only as much as the watchers it may concern."""

    def __init__(self, log: Log, packer: Packer, head: int, fence: int) -> None:
        self.log = log
        self.packer = packer
        self.head = head  # the newest revision that was committed and published
        self.fence = fence
        self.watchers: set[Watcher] = set()
        self._index: dict[Hashable, set[Watcher]] = {}

    def publish(self, updates: Iterable[Update], head: int) -> None:
        index = self._index
        for update in updates:
            key, revision = update.change[:2]
            if key == FENCE:
                self.fence = revision
                for watcher in self.watchers:
                    watcher.meet_fence(revision)
            elif index:
                buckets = [index[slot] for slot in slots_of(key, *update.terms) if slot in index]
                for watcher in buckets[0] if len(buckets) == 1 else set[Watcher]().union(*buckets):
                    watcher.offer(update)
        self.head = head

    def add(self, watcher: "Watcher") -> None:
        self.watchers.add(watcher)
        for slot in watcher.selection.slots():
            self._index.setdefault(slot, set()).add(watcher)

    def remove(self, watcher: "Watcher") -> None:
        self.watchers.remove(watcher)
        for slot in watcher.selection.slots():
            self._index[slot].remove(watcher)
            if not self._index[slot]:
                del self._index[slot]


class Watcher:
    """Every selected change after a revision, once and in order, or `Expired`: never a gap.

    It is either live, with changes queued as they are published, or behind, reading them from the log.
    """

    def __init__(self, feed: Feed, selection: Selection, after: int) -> None:
        self.selection = selection
        self._feed = feed
        self._queue: deque[Event] = deque()
        self._queued_bytes = 0
        self._behind: int | None = after  # where to read on from, or None while live
        self._last: int | None = None  # set once the watch is to end after that revision
        self._error: Expired | None = None
        self._wakeup: asyncio.Future[None] | None = None
        self._poked = False

    def __enter__(self) -> "Watcher":
        self._feed.add(self)
        if self._behind is not None and self._behind < self._feed.fence:
            self.meet_fence(self._behind)
        return self

    def __exit__(self, *exception: object) -> None:
        self._feed.remove(self)

    @property
    def position(self) -> int:
        """A revision up to which everything has been handed over."""
        assert not self._queue
        reached = self._feed.head if self._behind is None else self._behind
        return min(reached, self._last or reached)

    async def next(self) -> list[Event] | None:
        """Some events; none after a `poke`, when `position` holds; None at the end. Raises Expired."""
        while not self._queue:
            if self._last is not None and self.position == self._last:
                if self._error:
                    raise self._error
                return None
            if self._poked and self._behind is None:  # behind, it may stand between two revisions
                self._poked = False
                return []
            if self._behind is None:
                self._wakeup = asyncio.get_running_loop().create_future()
                await self._wakeup
            else:
                await self._catch_up(self._behind)
        if self._queued_bytes <= DELIVERY_BYTES:
            events, self._queued_bytes = list(self._queue), 0
            self._queue.clear()
            return events
        events, rest = [], self._queued_bytes - DELIVERY_BYTES
        while self._queued_bytes > rest:
            events.append(self._queue.popleft())
            self._queued_bytes -= events[-1][1].size
        return events

    def poke(self) -> None:
        self._poked = True
        self._wake()

    def finish(self) -> None:
        """End once everything published so far is handed over."""
        self._last = self._last or self._feed.head
        self._wake()

    def meet_fence(self, revision: int) -> None:
        if self.selection.by_cluster_labels and self._last is None:
            self._last = revision
            self._error = Expired("the clusters that this selector matches may have changed: list again")
            self._wake()

    def offer(self, update: Update) -> None:
        if self._behind is None and self._last is None and (kind := update.seen_through(self.selection)):
            queue = self._queue
            if not queue:
                self._wake()
            queue.append((kind, update))
            self._queued_bytes += update.size
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self._behind, self._queued_bytes = queue[0][1].change.revision - 1, 0
                queue.clear()

    def _wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    async def _catch_up(self, after: int) -> None:
        await asyncio.sleep(0)
        feed = self._feed
        upto = self._last or feed.head
        if after >= upto:
            self._behind = None
            return
        try:
            changes = await feed.log.read(after, upto)
        except Compacted:
            raise Expired("the watch fell behind the hub's retention: list again") from None
        self._behind = upto if not changes else after
        for change in changes:
            self._behind = change.revision
            update = Update(change, feed.packer)
            if change.key != FENCE and (kind := update.seen_through(self.selection)):
                self._queue.append((kind, update))
                self._queued_bytes += update.size
                if self._queued_bytes > MAX_QUEUED_BYTES:
                    break
        if self._behind == feed.head:
            self._behind = None

"""What the hub needs from a store. `kubebraid.testing.store_contract` checks a store against it.

A store keeps logs. A log is the history of one resource: versions of keys, each at its own revision.
Bodies are opaque, and narrowing by term may give too much, so a store needs to know nothing of Kubernetes.
"""

import time
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec


class StoreError(Exception):
    """The store cannot be used. An operation that raised it changed nothing, and may be tried again."""


class Compacted(Exception):
    """The revision is below the log's floor."""


class Entry(msgspec.Struct, gc=False):
    """One version of a key. A deleted one holds the object's last state."""

    key: str
    body: bytes
    uid: str = ""
    origin: str = ""  # the member's own resourceVersion
    terms: Sequence[int] = ()  # each from 0 to 2**31 - 1
    deleted: bool = False


class Batch(NamedTuple):
    entries: Sequence[Entry] = ()
    notes: Mapping[str, bytes | None] = {}  # None removes a note


class Change(NamedTuple):
    key: str
    revision: int
    deleted: bool
    body: bytes
    previous: bytes | None  # the body that this one replaced, if the key existed


class Bounds(NamedTuple):
    """The oldest and newest revision that can be read at. Both were issued, and neither ever falls."""

    floor: int
    head: int


Row = tuple[str, int, bytes]  # key, revision, body


class Log(Protocol):
    async def bounds(self) -> Bounds: ...

    async def notes(self) -> dict[str, bytes]:
        """Small values that were committed together with entries, such as a mirror's cursor."""

    async def issued(self, revision: int) -> bool:
        """Whether this log gave out `revision` and still has everything after it."""

    async def get(self, key: str) -> Row | None:
        """The key's newest version, unless that is deleted."""

    async def latest(self, keys: Collection[str]) -> dict[str, tuple[int, Entry]]:
        """The newest revision and entry of each key that has one. Deleted keys stay until compacted."""

    def scan(
        self, at: int, prefixes: Sequence[str], start: str = "", terms: Sequence[Collection[int]] = ()
    ) -> AsyncGenerator[list[Row], None]:
        """The keys that existed at revision `at`, from `start` on, in bytewise order.

        `prefixes` are sorted, and none begins another. Each element of `terms` is a set of which a wanted
        row has at least one; the store may use them to skip rows, or ignore them. Chunks are small and may
        be empty. No transaction is open between two, and `Compacted` is raised if the floor passes `at`.
        """

    async def read(self, after: int, upto: int) -> list[Change]:
        """The first few changes with `after < revision <= upto`, in order. Raises Compacted."""

    async def compact(self, before: int) -> bool:
        """Raise the floor some way towards the last revision at or below `before`. True once it is there."""


class Store(Protocol):
    async def names(self) -> list[str]: ...

    async def open(self, name: str) -> Log:
        """The log of that name. A new one starts with a fresh revision as its floor and head."""

    async def drop(self, name: str) -> None:
        """Erase a log, leaving none of its bytes behind. One that fails is to be repeated."""

    async def append(self, batches: Mapping[str, Batch]) -> dict[str, int]:
        """Commit all of the batches or none. Entries get consecutive revisions; gives each log's first."""

    async def size(self) -> int:
        """Bytes in use."""

    async def close(self) -> None: ...


def revision_at(seconds: float) -> int:
    """A revision is also a timestamp, so none is used twice, even by a store restored from a backup."""
    return int(seconds * 1_000_000)


def next_revision(head: int) -> int:
    return max(head + 1, revision_at(time.time()))

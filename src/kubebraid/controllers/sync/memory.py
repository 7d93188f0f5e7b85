"""What reconcilers remember so as not to repeat themselves. Losing any of it costs a request, no more."""

import asyncio
from collections.abc import Iterator
from typing import Any

import msgspec

from kubebraid import Informer, Object, Ref
from kubebraid.controllers.sync.sides import Side

# How long a write may take to show in an informer before the cache is trusted again, in seconds.
ECHO_PATIENCE = 5.0
# The delay before something that was refused is tried again, and the longest that doubling takes it to.
RETRY_SECONDS = (1.0, 120.0)


class Echoes:
    """Writes that an informer has yet to show. Acting on its older state would repeat them."""

    def __init__(self, informer: Informer[Any]) -> None:
        self._informer = informer
        self._awaited: dict[Ref, tuple[str | None, float]] = {}

    def expect(self, before: Object[Any] | None, after: Object[Any] | None) -> None:
        if after and _version(before) != after.resource_version:
            self._awaited[after.ref] = _version(before), asyncio.get_running_loop().time() + ECHO_PATIENCE

    def pending(self, ref: Ref) -> bool:
        if awaited := self._awaited.pop(ref, None):
            version, deadline = awaited
            if _version(self._informer.get(ref)) == version and asyncio.get_running_loop().time() < deadline:
                self._awaited[ref] = awaited
        return ref in self._awaited


class Outcomes:
    """What a server made of writes that it did not take literally. Sending one again would change nothing."""

    def __init__(self) -> None:
        self._digests: dict[Ref, int] = {}

    def note(self, ref: Ref, wanted: object, got: object) -> None:
        self._digests[ref] = _digest(wanted, got)

    def known(self, ref: Ref, wanted: object, got: object) -> bool:
        return ref in self._digests and self._digests[ref] == _digest(wanted, got)

    def forget(self, ref: Ref) -> None:
        self._digests.pop(ref, None)


class Problems:
    """The objects that cannot be synced. Each problem is told once, however often it is met."""

    def __init__(self) -> None:
        self._known: dict[Ref, tuple[tuple[str, str], float]] = {}

    def __len__(self) -> int:
        return len(self._known)

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._known)

    async def report(self, side: Side, ref: Ref, about: Object[Any], reason: str, message: str) -> float:
        """Returns the seconds after which to try again."""
        first, longest = RETRY_SECONDS
        told, delay = self._known.get(ref, (None, first / 2))
        self._known[ref] = (about.uid, message), (delay := min(2 * delay, longest))
        if told != (about.uid, message):
            await side.warn(about, reason, message)
        return delay

    def forget(self, ref: Ref) -> None:
        self._known.pop(ref, None)


def _version(held: Object[Any] | None) -> str | None:
    return held.resource_version if held else None


def _digest(*values: object) -> int:
    return hash(msgspec.json.encode(values, order="sorted"))

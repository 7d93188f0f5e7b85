"""List, then watch, for ever: the one loop behind the hub's mirrors and the library's informers."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from kubebraid.client.api import Reply
from kubebraid.client.backoff import Backoff
from kubebraid.client.errors import Unreachable
from kubebraid.client.transport import Transport
from kubebraid.kube.nesting import MAX_DEPTH, flattened
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import ApiError, Expired, parse_error

log = logging.getLogger(__name__)

T = TypeVar("T")

# Each watch asks the server to end it after a time in this range. One that is silent for longer than it
# asked, plus the slack, has died unnoticed. Bookmarks cannot serve for that: quiet resources get none.
WATCH_SECONDS = (60, 120)
WATCH_SLACK = 15.0
# A watch that ends sooner than this, having sent nothing, counts as a failure and is backed off.
SHORTEST_WATCH = 1.0
RETRY_SECONDS = (0.25, 30.0)
LONGEST_RETRY_AFTER = 300.0
# A list that waits this long for a page gives up its slot, so slow servers cannot hold up the others.
SLOT_PATIENCE = 3.0

# Pages are sized in bytes, since objects range from 200 B to 1.5 MB. The first one is a guess.
FIRST_PAGE_ITEMS = 100
PAGE_BYTES = 4 << 20
MAX_PAGE_ITEMS = 5000
_GROWTH = 8
MAX_EVENT_BYTES = 64 << 20

_AS_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


@dataclass(frozen=True)
class Source:
    """What to list and watch. The server applies all of it."""

    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace)

    @property
    def params(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: value for name, value in selectors.items() if value}

    def headers(self, suffix: str = "") -> dict[str, str]:
        return {"Accept": _AS_METADATA.format(suffix)} if self.metadata_only else {}


class Added(msgspec.Struct, Generic[T], tag="ADDED", gc=False):
    object: T


class Modified(msgspec.Struct, Generic[T], tag="MODIFIED", gc=False):
    object: T


class Deleted(msgspec.Struct, Generic[T], tag="DELETED", gc=False):
    object: T


class Relisting(msgspec.Struct):
    """A list begins. An earlier one that never reached `Listed` proves nothing."""


class Page(msgspec.Struct, Generic[T]):
    items: list[T]


class Listed(msgspec.Struct):
    """The pages since `Relisting` are everything there was at `cursor`: what they lack is gone."""

    cursor: str


class Watching(msgspec.Struct):
    """The watch is open. `routine` means that it only replaces one that ran its full time."""

    routine: bool


class Changes(msgspec.Struct, Generic[T]):
    """Everything up to `cursor`, in order. A bookmark has no events."""

    events: list[Added[T] | Modified[T] | Deleted[T]]
    cursor: str


class Failed(msgspec.Struct):
    """Something went wrong. The loop goes on after a delay."""

    error: ApiError | Unreachable


Step = Relisting | Page[T] | Listed | Watching | Changes[T] | Failed


class _ListMeta(msgspec.Struct, rename={"cursor": "resourceVersion", "token": "continue"}):
    cursor: str = ""
    token: str = ""


class _Versioned(msgspec.Struct):
    metadata: _ListMeta


class ListPage(_Versioned, Generic[T]):
    items: list[T] | None


class _Bookmark(msgspec.Struct, tag="BOOKMARK"):
    object: _Versioned


class _Error(msgspec.Struct, tag="ERROR"):
    object: msgspec.Raw


class Usual(msgspec.Struct, Generic[T], rename="camel", forbid_unknown_fields=True, gc=False):
    """The shape of most objects. It reads their metadata in the same pass, where a dict would take two."""

    metadata: T
    spec: msgspec.Raw = msgspec.Raw()
    status: msgspec.Raw = msgspec.Raw()
    kind: msgspec.Raw = msgspec.Raw()
    api_version: msgspec.Raw = msgspec.Raw()

    def content(self) -> dict[str, msgspec.Raw]:
        if self.spec and self.status:
            return {"spec": self.spec, "status": self.status}
        return {key: value for key, value in (("spec", self.spec), ("status", self.status)) if value}


_Event = Added[T] | Modified[T] | Deleted[T] | _Bookmark | _Error
Decode = Callable[[bytes], Any]


@cache
def _decoders(*shapes: Any) -> tuple[list[Decode], list[Decode]]:
    page: Any = ListPage
    event: Any = _Event
    pages: list[Decode] = [msgspec.json.Decoder(page[item]).decode for item in shapes]
    return pages, [msgspec.json.Decoder(event[item]).decode_lines for item in shapes]


class _Slot:
    """One list's hold on the semaphore that caps concurrent lists."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots = slots
        self._held = False

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Take the slot if it is not held, and give it up if the block takes too long."""
        if not self._held:
            self._held = await self._slots.acquire()
        patience = asyncio.get_running_loop().call_later(SLOT_PATIENCE, self.close)
        try:
            yield
        finally:
            patience.cancel()

    def close(self) -> None:
        if self._held:
            self._held = False
            self._slots.release()


class ListWatch(Generic[T]):
    """Follows one source. Whoever applies every step in order converges on the server's state.

    Objects are decoded straight into `item`, a msgspec type, so each user parses only what it needs;
    of several types, the first that fits. `version_of` reads an item's resourceVersion. `slots` is shared
    by the loops whose lists take turns. Nothing is read ahead: a slow consumer slows the server down.
    """

    def __init__(
        self,
        api: Transport,
        source: Source,
        item: type[T] | tuple[Any, ...],
        version_of: Callable[[T], str],
        slots: asyncio.Semaphore,
    ) -> None:
        self._api = api
        self._source = source
        shapes: tuple[Any, ...] = item if isinstance(item, tuple) else (item,)
        self._page_decoders, self._event_decoders = _decoders(*shapes)
        self._version_of = version_of
        self._slots = slots
        self._page_bytes = PAGE_BYTES
        self._cursor = ""

    async def follow(self, cursor: str = "") -> AsyncGenerator[Step[T], None]:
        """Yield steps until closed, starting with a list unless `cursor` can be resumed from."""
        self._cursor = cursor
        backoff = Backoff(*RETRY_SECONDS)
        routine = False
        while True:
            try:
                if self._cursor and not routine and await self._server_went_back():
                    self._cursor = ""
                if not self._cursor:
                    routine = False
                    async with aclosing(self.list()) as pages:
                        async for page in pages:
                            yield page
                seconds, opened, start = random.randint(*WATCH_SECONDS), time.monotonic(), self._cursor
                async with aclosing(self._watch(seconds, routine)) as steps:
                    async for step in steps:
                        if self._cursor != start:
                            backoff.reset()
                        yield step
                lasted = time.monotonic() - opened
                if lasted < SHORTEST_WATCH and self._cursor == start:
                    raise Unreachable("the server ends each watch at once")
                routine = lasted > seconds - 1
                backoff.reset()
            except Expired:
                self._cursor = ""
                await asyncio.sleep(backoff.delay())
            except (ApiError, Unreachable) as error:
                routine = False
                yield Failed(error)
                asked = error.retry_after if isinstance(error, ApiError) else None
                await asyncio.sleep(min(asked or 0, LONGEST_RETRY_AFTER) + backoff.delay())

    async def list(self) -> AsyncGenerator[Relisting | Page[T] | Listed, None]:
        """One consistent list. Raises ApiError or Unreachable."""
        with closing(_Slot(self._slots)) as slot:
            yield Relisting()
            limit, token = max(1, FIRST_PAGE_ITEMS * self._page_bytes // PAGE_BYTES), ""
            while True:
                page, size = await self._page(limit, token, slot)
                token, cursor, count = page.metadata.token, page.metadata.cursor, len(page.items or ())
                if page.items:
                    limit = min(MAX_PAGE_ITEMS, limit * _GROWTH, max(1, count * self._page_bytes // size))
                    yield Page(page.items)
                    page.items.clear()  # or the consumer's last step would pin it through the next wait
                if not token:
                    break
        if not cursor:
            raise Unreachable("the server's list has no resourceVersion to watch from")
        self._cursor = cursor
        yield Listed(cursor)

    async def _page(self, limit: int, token: str, slot: _Slot) -> tuple[ListPage[T], int]:
        params = {"limit": str(limit)} | ({"continue": token} if token else {})
        try:
            reply = await self._get(self._source, params, slot)
            return _decode(self._page_decoders, reply.body), len(reply.body)
        except Expired:
            # The list outlasted its snapshot. Fewer, larger pages give the next one a better chance.
            self._page_bytes = min(self._page_bytes * 2, PAGE_BYTES * 8)
            raise
        except Unreachable:  # perhaps the page was too much for the link, or for the limit on answers
            self._page_bytes = max(self._page_bytes // 2, PAGE_BYTES // 64)
            raise
        except ValueError as error:
            raise Unreachable(f"the server's list cannot be read: {error}") from None

    async def _get(self, source: Source, params: dict[str, str], slot: _Slot) -> Reply:
        async with slot.request():
            params, headers = source.params | params, source.headers("List")
            return await self._api.request("GET", source.path, params=params, headers=headers)

    async def _server_went_back(self) -> bool:
        """A server restored from a backup accepts a cursor from its future, and then stays silent."""
        # No label selector, which could make the server read everything to fill a page of one. The
        # field selector stays, since RBAC may allow nothing but one name.
        source = self._source
        probe = Source(source.resource, source.namespace, fields=source.fields, metadata_only=True)
        with closing(_Slot(self._slots)) as slot:  # or a fleet would reconnect all at once
            reply = await self._get(probe, {"limit": "1"}, slot)
        try:
            return int(msgspec.json.decode(reply.body, type=_Versioned).metadata.cursor) < int(self._cursor)
        except ValueError:  # versions that are not numbers have no order, so only a list is safe
            return True

    async def _watch(self, seconds: int, routine: bool) -> AsyncGenerator[Watching | Changes[T], None]:
        source = self._source
        params = source.params | {
            "watch": "true",
            "resourceVersion": self._cursor,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        idle = seconds + WATCH_SLACK
        async with self._api.stream(
            source.path, params=params, headers=source.headers(), idle=idle
        ) as stream:
            yield Watching(routine)
            async for lines in _whole_lines(stream):
                changes, error = self._read_events(lines)
                if changes.events or changes.cursor != self._cursor:
                    self._cursor = changes.cursor
                    yield changes
                if error:
                    raise error

    def _read_events(self, lines: bytes) -> tuple[Changes[T], ApiError | None]:
        changes: Changes[T] = Changes([], self._cursor)
        last = error = None
        try:
            for event in _decode(self._event_decoders, lines):
                if type(event) is _Error:
                    error = parse_error(bytes(event.object))
                    break
                if type(event) is not _Bookmark:
                    changes.events.append(event)
                last = event.object
            if last is not None:
                changes.cursor = last.metadata.cursor if type(last) is _Versioned else self._version_of(last)
        except (ValueError, KeyError) as problem:
            self._cursor = ""  # resuming would only meet the same event again
            raise Unreachable(f"the server's watch event cannot be read: {problem}") from None
        return changes, error


def _decode(decoders: list[Decode], text: bytes) -> Any:
    try:
        return decoders[0](text)
    except msgspec.ValidationError:
        if len(decoders) == 1:
            raise
        return _decode(decoders[1:], text)
    except RecursionError:  # one such object must not keep all the others from being read
        log.warning("an object is nested too deeply to be read whole, and is cut off at %d levels", MAX_DEPTH)
        return decoders[-1](flattened(text))


async def _whole_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Regroup a stream so that each piece ends with a newline. A line that the end cuts off is dropped."""
    partial = bytearray()
    async for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield bytes(partial) + chunk[:end] if partial else chunk[:end]
            partial.clear()
        partial += chunk[end:]
        if len(partial) > MAX_EVENT_BYTES:
            raise Unreachable(f"a watch event is larger than {MAX_EVENT_BYTES >> 20} MiB")

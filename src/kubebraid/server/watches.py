"""Watch."""

import asyncio
import random
import sys
from contextlib import ExitStack

import msgspec

from kubebraid.hub.documents import Dresser, Spelling, marked
from kubebraid.hub.feed import Event, EventType, Watcher
from kubebraid.kube.fleet import Removal
from kubebraid.kube.status import ApiError
from kubebraid.server.caveats import state_coverage, state_restrictions
from kubebraid.server.exchange import Exchange
from kubebraid.server.formats import Format
from kubebraid.server.options import ListOptions
from kubebraid.server.reads import SEND_BYTES
from kubebraid.server.views import View

# These are kube-apiserver's.
DEFAULT_SECONDS = (1800, 3600)
BOOKMARK_SECONDS = 60.0
# A client that is still not reading this long after its watch should have ended is cut off.
STALL_SECONDS = 30.0
_LONGEST_SECONDS = 10**8

_EVENT = b'{"type":"%b","object":%b}\n'
_INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}


async def watch(exchange: Exchange, view: View, form: Format, options: ListOptions) -> None:
    journal = view.journal
    selection = view.selection(exchange.query)
    replacing = options.revision if options.initial_events else 0
    resuming = bool(options.revision) and not options.initial_events
    await state_coverage(
        exchange, view, selection.clusters(), selection.namespace, replacing, wait=not resuming
    )
    state_restrictions(exchange, view, form)
    if selection.by_cluster_labels:  # labels may have changed during the wait
        selection = view.selection(exchange.query)

    start = options.revision if resuming else journal.head
    seconds = min(options.timeout, _LONGEST_SECONDS) or random.uniform(*DEFAULT_SECONDS)
    loop = asyncio.get_running_loop()
    with ExitStack() as cleanup:
        watcher = cleanup.enter_context(Watcher(journal.feed, selection, start))
        if view.hub.catalog.served.get(journal.name) is not journal:
            watcher.finish()
        cleanup.callback(loop.call_later(seconds, watcher.finish).cancel)
        cleanup.callback(loop.call_later(seconds + STALL_SECONDS, exchange.connection.abort).cancel)
        exchange.begin()
        sender = _Sender(exchange, form, fleet=view.spelling is not Spelling.PLAIN)
        try:
            if resuming:
                await journal.require_issued(start)
            if options.initial_events:
                journal.require_reached(options.revision)
                await sender.initial(view, watcher, start)
            if options.initial_bookmark:
                await sender.bookmark(start, _INITIAL_EVENTS_END)
            await (sender.follow_with_bookmarks if options.bookmarks else sender.follow)(watcher)
        except ApiError as error:
            await exchange.send(_EVENT % (b"ERROR", msgspec.json.encode(error.status())))
        exchange.finish()


class _Sender:
    def __init__(self, exchange: Exchange, form: Format, fleet: bool) -> None:
        self._write = exchange.send
        self._form = form
        self._fleet = fleet
        self._first = True  # a Table's columns come with its first row only

    async def initial(self, view: View, watcher: Watcher, revision: int) -> None:
        pending = bytearray()
        async for chunk in view.journal.select(watcher.selection, revision):
            for found in chunk:
                pending += _EVENT % (
                    b"ADDED",
                    (self._form.single if self._first else self._form.event)(*found),
                )
                self._first = False
                if len(pending) > SEND_BYTES:
                    await self._write(bytes(pending))
                    pending = bytearray()
        await self._write(bytes(pending))

    async def bookmark(self, revision: int, annotations: dict[str, str]) -> None:
        await self._write(_EVENT % (b"BOOKMARK", self._form.bookmark(revision, annotations)))

    async def follow_with_bookmarks(self, watcher: Watcher) -> None:
        timer: asyncio.TimerHandle

        def remind() -> None:
            nonlocal timer
            watcher.poke()
            timer = loop.call_later(BOOKMARK_SECONDS, remind)

        loop = asyncio.get_running_loop()
        timer = loop.call_later(BOOKMARK_SECONDS, remind)
        try:
            await self.follow(watcher)
        finally:
            timer.cancel()
        await self.bookmark(watcher.position, {})

    async def follow(self, watcher: Watcher) -> None:
        # Interned, a format's key is as cheap to hash as its name, however many columns it spells out.
        keys = {kind: sys.intern(f"{kind.name} {self._form.key}") for kind in EventType}
        while (events := await watcher.next()) is not None:
            if not events:
                await self.bookmark(watcher.position, {})
                continue
            lines = [self._line(events.pop(0), self._form.single)] if self._first else []
            self._first = False
            for kind, update in events:
                if (line := update.encodings.get(keys[kind])) is None:
                    line = update.encodings[keys[kind]] = self._line((kind, update), self._form.event)
                lines.append(line)
            data = b"".join(lines)
            del events, lines  # an idle watcher should hold nothing
            await self._write(data)
            del data

    def _line(self, event: Event, dress: Dresser) -> bytes:
        kind, update = event
        key, revision = update.change[:2]
        if kind is not EventType.UNSELECTED:
            return _EVENT % (kind.name.encode(), dress(key, revision, update.after().document))
        document = update.before().document
        return _EVENT % (
            b"DELETED",
            dress(key, revision, marked(document, Removal.UNSELECTED) if self._fleet else document),
        )

"""One resource's log as the hub uses it: read at a revision, through a selection."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec

from kubebraid.hub.config import Rule, parse_path
from kubebraid.hub.documents import Content
from kubebraid.hub.feed import FENCE, Feed
from kubebraid.hub.packing import Packer
from kubebraid.hub.selection import Selection
from kubebraid.kube.fields import Field, selectable_fields
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import Expired, Timeout
from kubebraid.store.contract import Batch, Compacted, Log, Row, Store

Found = tuple[str, int, bytes]  # key, revision, document
DEFINITION_NOTE = "definition/"
_CHARTER_NOTE = "charter"


class Charter(msgspec.Struct):
    """What a log was made for. When that changes, it takes a new log."""

    resource: Resource
    secret_values: bool
    created: int


class Definition(msgspec.Struct, rename="camel"):
    """What a CRD says of one of its versions."""

    name: str
    additional_printer_columns: list[dict[str, Any]] = []
    selectable_fields: list[dict[str, str]] = []


class Journal:
    def __init__(self, log: Log, notes: dict[str, bytes], head: int, fence: int) -> None:
        self.log = log
        self.notes = notes  # as committed
        self.charter = msgspec.json.decode(notes[_CHARTER_NOTE], type=Charter)
        self.resource = self.charter.resource
        self.name = self.resource.id
        self.rule = Rule(self.resource.name)
        self.packer = Packer(notes)
        self.feed = Feed(log, self.packer, head, fence)

    @classmethod
    async def open(cls, store: Store, name: str) -> Self | None:
        """None for a log whose creation was cut short."""
        log = await store.open(name)
        if _CHARTER_NOTE not in (notes := await log.notes()):
            return None
        fence, _ = (await log.latest([FENCE])).get(FENCE, (0, None))
        return cls(log, notes, (await log.bounds()).head, fence)

    @classmethod
    async def create(cls, store: Store, resource: Resource, secret_values: bool = False) -> Self:
        log = await store.open(resource.id)
        head = (await log.bounds()).head
        notes = {_CHARTER_NOTE: msgspec.json.encode(Charter(resource, secret_values, head))}
        await store.append({resource.id: Batch(notes=notes)})
        return cls(log, notes, head, 0)

    @property
    def head(self) -> int:
        return self.feed.head

    def definition(self, clusters: Iterable[str]) -> Definition | None:
        """The CRD of the first of `clusters` that let the hub read it."""
        if not self.resource.built_in:
            for cluster in clusters:
                if note := self.notes.get(DEFINITION_NOTE + cluster):
                    return msgspec.json.decode(note, type=Definition)
        return None

    def selectable(self, clusters: Iterable[str]) -> Mapping[str, Field]:
        if self.rule.metadata_only:
            return {}
        custom = definition.selectable_fields if (definition := self.definition(clusters)) else []
        fields = selectable_fields(self.resource, [field["jsonPath"] for field in custom])
        pruned = tuple(".".join(parse_path(path)) + "." for path in self.rule.prune)
        return {path: field for path, field in fields.items() if not f"{path}.".startswith(pruned)}

    def require_reached(self, revision: int) -> None:
        if revision > self.head:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            raise Timeout(
                f"Timeout: Too large resource version: {revision}, current: {self.head}",
                {"causes": [cause], "retryAfterSeconds": 1},
            )

    async def require_issued(self, revision: int) -> None:
        """Refuse a revision that was compacted, or that comes from a store since wiped or restored."""
        if revision > self.head or not await self.log.issued(revision):
            raise Expired(f"too old resource version: {revision} ({(await self.log.bounds()).floor})")

    async def get(self, key: str) -> Found | None:
        row = await self.log.get(key)
        return row and (key, row[1], self.packer.unpack(row[2]))

    async def select(self, selection: Selection, at: int, start: str = "") -> AsyncIterator[Iterator[Found]]:
        """The selected objects at a revision, in key order. Each chunk unpacks only as it is consumed."""
        try:
            async for rows in self.log.scan(at, selection.prefixes(), start, selection.terms):
                yield self._matching(rows, selection)
                await asyncio.sleep(0)
        except Compacted:
            raise Expired("the list took longer than the hub's retention: list again") from None

    def _matching(self, rows: list[Row], selection: Selection) -> Iterator[Found]:
        if selection.reads_key:
            rows = [row for row in rows if selection.admits(row[0])]
        found = self.packer.unpack_rows(rows, selection.needle)
        if not selection.reads_document:
            return found
        return (each for each in found if selection.accepts(each[0], Content(each[2])))

    async def sizes(self, prefix: str) -> AsyncIterator[dict[str, int]]:
        """The present keys and their stored sizes, for a caller that may take any time over them."""
        start = ""
        while True:
            with suppress(Compacted):
                async for rows in self.log.scan(self.head, [prefix], start):
                    if rows:
                        start = rows[-1][0] + "\0"
                        yield {key: len(body) for key, _, body in rows}
                    await asyncio.sleep(0)
                return

"""One log in SQLite: its three tables, and the statements over them."""

from array import array
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from operator import itemgetter
from typing import Any, Self

import apsw
import msgspec

from kubebraid.store.contract import Batch, Bounds, Change, Compacted, Entry, Row, next_revision

# What one step may do before it lets the event loop run: a millisecond or two.
CHUNK_ROWS = 256
CHUNK_BYTES = 512 << 10
WALK_KEYS = 4096
COMPACT_ROWS = 500
# Up to this many objects with a term are sorted by key. For more, each page of a list would repeat a long
# sort, so the keys are walked in order and tested instead.
SORTED_HITS = 8192

# `versions` is the log. `objects` has each key's newest revision, from which `previous` leads back.
# A term's `until` is the revision that dropped it.
_TABLES = """
    CREATE TABLE versions_{0} (
        revision INTEGER PRIMARY KEY, key TEXT NOT NULL, previous INT, deleted INT NOT NULL,
        uid TEXT NOT NULL, origin TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TABLE objects_{0} (
        key TEXT PRIMARY KEY, id INT NOT NULL UNIQUE, revision INT NOT NULL, terms BLOB NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE terms_{0} (term INT, object INT, until INT, PRIMARY KEY (term, object)) WITHOUT ROWID;
    CREATE INDEX dropped_terms_{0} ON terms_{0} (until) WHERE until IS NOT NULL;
"""
# Binds a first key and a prefix. No UTF-8 text holds the byte ff.
_IN_SPAN = "o.key >= ? AND o.key < ? || x'ff'"
_IN_ARRAY = "IN (SELECT value FROM json_each(?))"
_ROWS_AT_ONCE = 16
_REVISION, _BODY = itemgetter(1), itemgetter(2)

Transaction = Callable[[], AbstractContextManager[None]]


class SQLiteLog:
    def __init__(self, db: apsw.Connection, number: int, transaction: Transaction) -> None:
        self._db = db
        self._number = number
        self._transaction = transaction
        self._versions, self._objects, self._terms = (
            f"{t}_{number}" for t in ("versions", "objects", "terms")
        )
        self._floor: int = db.execute("SELECT floor FROM logs WHERE id = ?", (number,)).get
        self._with_keys = f"json_each(?) CROSS JOIN {self._objects} o ON o.key = value"
        self._select_live = (
            f"SELECT o.key, revision, body FROM {self._objects} o "
            f"JOIN {self._versions} USING (revision) WHERE o.key = ? AND NOT deleted"
        )

    @classmethod
    def create(cls, db: apsw.Connection, number: int, transaction: Transaction) -> Self:
        db.execute(_TABLES.format(number))
        return cls(db, number, transaction)

    def drop(self) -> None:
        self._db.execute(
            f"DROP TABLE {self._versions}; DROP TABLE {self._objects}; "
            f"DROP TABLE {self._terms}; DELETE FROM notes WHERE log = {self._number}; "
            f"DELETE FROM logs WHERE id = {self._number}"
        )

    def expire(self) -> None:
        """Readers that are under way get Compacted."""
        self._floor = 1 << 63

    async def bounds(self) -> Bounds:
        return Bounds(self._floor, self._head())

    def _head(self) -> int:
        return max(self._floor, self._db.execute(f"SELECT max(revision) FROM {self._versions}").get or 0)

    async def notes(self) -> dict[str, bytes]:
        return dict(self._rows("SELECT key, value FROM notes WHERE log = ?", self._number))

    async def issued(self, revision: int) -> bool:
        if not self._floor < revision < 1 << 63:
            return revision == self._floor
        return bool(self._db.execute(f"SELECT 1 FROM {self._versions} WHERE revision = ?", (revision,)).get)

    async def latest(self, keys: Collection[str]) -> dict[str, tuple[int, Entry]]:
        rows = self._rows(
            f"SELECT o.key, revision, body, uid, origin, terms, deleted FROM {self._with_keys} "
            f"CROSS JOIN {self._versions} USING (revision)",
            _array(list(keys)),
        )
        return {
            key: (revision, Entry(key, body, uid, origin, array("i", terms), bool(deleted)))
            for key, revision, body, uid, origin, terms, deleted in rows
        }

    async def get(self, key: str) -> Row | None:
        row: Row | None = self._db.execute(self._select_live, (key,)).get
        return row

    def append(self, batch: Batch) -> int:
        """Runs inside the store's transaction."""
        first = next_revision(self._head())
        if batch.entries:
            self._append_entries(batch.entries, first)
        self._db.executemany(
            f"INSERT INTO notes VALUES ({self._number}, ?1, ?2) ON CONFLICT DO UPDATE SET value = ?2",
            [note for note in batch.notes.items() if note[1] is not None],
        )
        if removed := [(key,) for key, value in batch.notes.items() if value is None]:
            self._db.executemany(f"DELETE FROM notes WHERE log = {self._number} AND key = ?", removed)
        return first

    def _append_entries(self, entries: Sequence[Entry], first: int) -> None:
        db = self._db
        select = f"SELECT o.key, o.id, revision, terms FROM {self._with_keys}"
        objects = {row[0]: row for row in self._rows(select, _array([entry.key for entry in entries]))}
        last_id = 0
        versions = []
        term_changes: list[tuple[int, int, int | None]] = []
        for revision, entry in enumerate(entries, first):
            key, terms = entry.key, () if entry.deleted else entry.terms
            packed = array("i", terms).tobytes()
            if known := objects.get(key):
                _, number, previous, old_packed = known
            else:
                number = last_id = 1 + (
                    last_id or db.execute(f"SELECT max(id) FROM {self._objects}").get or 0
                )
                previous, old_packed = None, b""
            if packed != old_packed:
                term_changes += [(term, number, revision) for term in array("i", old_packed)]
                term_changes += [(term, number, None) for term in terms]
            objects[key] = (key, number, revision, packed)
            versions.append((revision, key, previous, entry.deleted, entry.uid, entry.origin, entry.body))
        db.executemany(f"INSERT INTO {self._versions} VALUES (?, ?, ?, ?, ?, ?, ?)", versions)
        db.executemany(
            f"INSERT INTO {self._objects} VALUES (?, ?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, terms = excluded.terms",
            objects.values(),
        )
        if term_changes:
            db.executemany(f"INSERT OR REPLACE INTO {self._terms} VALUES (?, ?, ?)", term_changes)

    async def scan(
        self, at: int, prefixes: Sequence[str], start: str = "", terms: Sequence[Collection[int]] = ()
    ) -> AsyncGenerator[list[Row], None]:
        self._require(at)
        spans = [(max(prefix, start), prefix) for prefix in prefixes if prefix >= start[: len(prefix)]]
        chunks: Iterator[list[Any]]
        if not terms:
            chunks = (chunk for span in spans for chunk in self._all_in(*span))
        else:
            hits, rarest = min(self._count_hits(_array(list(t)), at) for t in terms)
            if hits <= SORTED_HITS and self._has_more_keys(spans, hits):
                chunks = self._bodies(self._sorted_hits(rarest, at, start, tuple(prefixes)))
            else:
                chunks = (chunk for span in spans for chunk in self._walk(*span, rarest, at))
        for chunk in chunks:
            yield self._as_of(chunk, at)
            self._require(at)

    def _as_of(self, newest: list[Any], at: int) -> list[Row]:
        """Turn newest versions, whose body is None if deleted, into the rows at a revision."""
        if all(map(_BODY, newest)) and max(map(_REVISION, newest), default=at) <= at:
            return newest
        rows = [row if row[1] <= at else self._earlier(row[1], at) for row in newest]
        return [row for row in rows if row and row[2] is not None]

    def _earlier(self, revision: int, at: int) -> Any:
        return self._db.execute(
            f"WITH RECURSIVE chain (link) AS (VALUES (?1) UNION ALL "
            f"SELECT previous FROM chain JOIN {self._versions} ON revision = link WHERE link > ?2) "
            f"SELECT key, revision, iif(deleted, NULL, body) FROM chain "
            f"CROSS JOIN {self._versions} ON revision = link WHERE link <= ?2",
            (revision, at),
        ).get

    def _all_in(self, start: str, prefix: str) -> Iterator[list[Any]]:
        while True:
            rows, full = _take(
                self._db.execute(
                    f"SELECT o.key, revision, iif(deleted, NULL, body) FROM {self._objects} o CROSS JOIN "
                    f"{self._versions} USING (revision) WHERE {_IN_SPAN} ORDER BY o.key",
                    (start, prefix),
                )
            )
            if rows:
                yield rows
            if not full:
                return
            start = rows[-1][0] + "\0"

    def _count_hits(self, terms: str, at: int) -> tuple[int, str]:
        return self._db.execute(
            f"SELECT count(*) FROM (SELECT 1 FROM {self._terms} "
            f"WHERE term {_IN_ARRAY} AND ifnull(until > ?, 1) LIMIT {SORTED_HITS + 1})",
            (terms, at),
        ).get, terms

    def _has_more_keys(self, spans: list[tuple[str, str]], count: int) -> bool:
        for span in spans:
            count -= self._db.execute(
                f"SELECT count(*) FROM (SELECT 1 FROM {self._objects} o WHERE {_IN_SPAN} LIMIT ?)",
                (*span, count + 1),
            ).get
            if count < 0:
                return True
        return False

    def _sorted_hits(self, terms: str, at: int, start: str, prefixes: tuple[str, ...]) -> list[int]:
        rows = self._rows(
            f"SELECT key, revision FROM {self._terms} CROSS JOIN {self._objects} ON id = object "
            f"WHERE term {_IN_ARRAY} AND ifnull(until > ?, 1) AND key >= ? GROUP BY key ORDER BY key",
            terms, at, start,
        )  # fmt: skip
        return [revision for key, revision in rows if key.startswith(prefixes)]

    def _walk(self, start: str, prefix: str, terms: str, at: int) -> Iterator[list[Any]]:
        stride = f"SELECT key FROM {self._objects} o WHERE {_IN_SPAN} LIMIT {WALK_KEYS}"
        while (last := self._db.execute(f"SELECT max(key) FROM ({stride})", (start, prefix)).get) is not None:
            rows = self._rows(
                f"SELECT revision FROM {self._objects} WHERE key BETWEEN ? AND ? AND EXISTS (SELECT 1 FROM "
                f"{self._terms} WHERE term {_IN_ARRAY} AND object = id AND ifnull(until > ?, 1)) "
                "ORDER BY key",
                start, last, terms, at,
            )  # fmt: skip
            yield from self._bodies([revision for (revision,) in rows]) if rows else [[]]
            start = last + "\0"

    def _bodies(self, revisions: list[int]) -> Iterator[list[Any]]:
        select = (
            "SELECT v.key, revision, iif(deleted, NULL, body) "
            f"FROM json_each(?) CROSS JOIN {self._versions} v ON revision = value"
        )
        done = 0
        while wanted := revisions[done : done + CHUNK_ROWS]:
            rows, full = _take(self._db.execute(select, (_array(wanted),)))
            yield rows
            done += wanted.index(rows[-1][1]) + 1 if full else len(wanted)

    async def read(self, after: int, upto: int) -> list[Change]:
        self._require(after)
        rows, _ = _take(
            self._db.execute(
                f"SELECT v.key, v.revision, v.body, v.deleted, p.body FROM {self._versions} v "
                f"LEFT JOIN {self._versions} p ON p.revision = v.previous AND NOT p.deleted "
                "WHERE v.revision > ? AND v.revision <= ? ORDER BY v.revision",
                (after, upto),
            )
        )
        return [
            Change(key, revision, bool(gone), body, previous) for key, revision, body, gone, previous in rows
        ]

    async def compact(self, before: int) -> bool:
        floor, count = self._db.execute(
            f"SELECT max(revision), count(*) FROM (SELECT revision FROM {self._versions} "
            f"WHERE revision > ? AND revision <= ? ORDER BY revision LIMIT {COMPACT_ROWS})",
            (self._floor, before),
        ).get
        if count:
            passed = f"FROM {self._versions} WHERE revision > :old AND revision <= :new"
            with self._transaction():
                self._db.execute(
                    f"DELETE FROM {self._objects} WHERE (key, revision) IN "
                    f"(SELECT key, revision {passed} AND deleted); "
                    f"DELETE FROM {self._versions} WHERE revision IN "
                    f"(SELECT previous {passed} UNION ALL SELECT revision {passed} AND deleted); "
                    f"DELETE FROM {self._terms} WHERE until <= :new; "
                    "UPDATE logs SET floor = :new WHERE id = :log",
                    {"old": self._floor, "new": floor, "log": self._number},
                )
            self._floor = floor
        return bool(count < COMPACT_ROWS)

    def _require(self, revision: int) -> None:
        if revision < self._floor:
            raise Compacted

    def _rows(self, statement: str, *bindings: str | int) -> list[Any]:
        return self._db.execute(statement, bindings).fetchall()


def _array(values: list[int] | list[str]) -> str:
    """One binding for `json_each`, which costs far less than a statement for each value."""
    return msgspec.json.encode(values).decode()


def _take(cursor: apsw.Cursor) -> tuple[list[Any], bool]:
    """A chunk of rows whose third column is a body, and whether a limit cut it short."""
    rows: list[Any] = []
    size = 0
    while some := list(islice(cursor, min(_ROWS_AT_ONCE, CHUNK_ROWS))):
        rows += some
        size += sum(map(len, filter(None, map(_BODY, some))))
        if size > CHUNK_BYTES or len(rows) >= CHUNK_ROWS:
            cursor.close(force=True)
            return rows, True
    return rows, False

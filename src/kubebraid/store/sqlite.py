"""The SQLite store: the file, its transactions and its write-ahead log.

Statements run on the event loop. Each is short, and a thread would cost more in GIL hand-overs than it
saved. Only checkpoints, which wait for the disk, run in a thread.
"""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from kubebraid.store.contract import Batch, StoreError, next_revision
from kubebraid.store.lock import exclusive
from kubebraid.store.sqlite_log import SQLiteLog

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"kbrd")
_CACHE_KIB = 8 << 10  # a larger one measured no faster for queries, and slower for commits
_STATEMENTS = 1000

# In 4 KiB pages. Past the first a checkpoint starts beside the writer; past the second the writer waits.
CHECKPOINT_PAGES = 3000
MAX_WAL_PAGES = 4500

_SCHEMA = f"""
    CREATE TABLE logs (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, floor INT NOT NULL);
    CREATE TABLE notes (log INT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (log, key));
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
"""


class SQLiteStore:
    """A store in one file, or in memory when `path` is None.

    A commit survives the death of the process. A power cut may take the last few with it, which is safe:
    their revisions are then not `issued`, and their cursors went with them.
    """

    def __init__(self, path: Path | None) -> None:
        self._where = f"the store {path}" if path else "the store in memory"
        self._writing = asyncio.Lock()
        self._wal_pages = 0
        self._checkpointer: apsw.Connection | None = None
        self._checkpoint: asyncio.Future[None] | None = None
        with ExitStack() as resources, self._errors():
            if path:
                resources.enter_context(exclusive(path.with_name(f"{path.name}.lock"), self._where))
                os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite copies this mode to its other files
            self._db = apsw.Connection(str(path or ":memory:"), statementcachesize=_STATEMENTS)
            resources.callback(self._db.close)
            self._prepare()
            if path:
                self._checkpointer = apsw.Connection(str(path))
                resources.callback(self._checkpointer.close)
                self._checkpointer.pragma("journal_mode")  # until it reads, it does not know of the WAL
                self._db.set_wal_hook(self._committed)
            rows: list[Any] = self._db.execute("SELECT name, id FROM logs").fetchall()
            self._logs = {name: SQLiteLog(self._db, number, self._transaction) for name, number in rows}
            self._resources = resources.pop_all()

    def _prepare(self) -> None:
        db = self._db
        empty = not db.execute("SELECT count(*) FROM sqlite_schema").get
        if not empty and db.pragma("application_id") != _APPLICATION_ID:
            raise StoreError(f"{self._where} is a database of some other program")
        if (version := db.pragma("user_version")) > FORMAT_VERSION:
            raise StoreError(
                f"{self._where} has format {version}, and this kubebraid reads up to {FORMAT_VERSION}: "
                "upgrade kubebraid"
            )
        db.set_busy_timeout(1000)
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "normal")
        db.pragma("cache_size", -_CACHE_KIB)
        db.pragma("temp_store", "memory")
        db.pragma("secure_delete", "on")
        db.pragma("journal_size_limit", MAX_WAL_PAGES * 4096)
        if empty:
            with self._transaction():
                db.execute(_SCHEMA)

    async def names(self) -> list[str]:
        return list(self._logs)

    async def open(self, name: str) -> SQLiteLog:
        if name not in self._logs:
            with self._transaction():
                self._db.execute("INSERT INTO logs (name, floor) VALUES (?, ?)", (name, next_revision(0)))
                log = SQLiteLog.create(self._db, self._db.last_insert_rowid(), self._transaction)
            self._logs[name] = log
        return self._logs[name]

    async def drop(self, name: str) -> None:
        async with self._writing:
            if name in self._logs:
                with self._transaction():
                    self._logs[name].drop()
                self._logs.pop(name).expire()
            await self._finish_checkpoint()
            with self._errors():
                self._db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    async def append(self, batches: Mapping[str, Batch]) -> dict[str, int]:
        async with self._writing:
            if self._wal_pages > MAX_WAL_PAGES or (self._checkpoint and self._checkpoint.done()):
                # The WAL starts over only after a checkpoint that no write has overtaken. This second one
                # has little left to do.
                await self._finish_checkpoint()
                self._start_checkpoint()
                await self._finish_checkpoint()
            with self._transaction():
                return {name: self._logs[name].append(batch) for name, batch in batches.items()}

    async def size(self) -> int:
        pragma = self._db.pragma
        return int((pragma("page_count") - pragma("freelist_count")) * pragma("page_size"))

    async def close(self) -> None:
        with suppress(StoreError):  # the WAL stays, and the next start reads it
            await self._finish_checkpoint()
        self._resources.close()

    def _committed(self, _db: apsw.Connection, _name: str, wal_pages: int) -> int:
        self._wal_pages = wal_pages
        if wal_pages > CHECKPOINT_PAGES:
            self._start_checkpoint()
        return apsw.SQLITE_OK

    def _start_checkpoint(self) -> None:
        if not self._checkpoint:
            self._checkpoint = asyncio.get_running_loop().run_in_executor(None, self._run_checkpoint)

    def _run_checkpoint(self) -> None:
        assert self._checkpointer
        with self._errors():
            self._checkpointer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)

    async def _finish_checkpoint(self) -> None:
        if checkpoint := self._checkpoint:
            await asyncio.wait([checkpoint])
            self._checkpoint = None
            checkpoint.result()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors():
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except apsw.FullError as error:
            raise StoreError(f"{self._where} cannot grow, because its disk is full") from error
        except (apsw.Error, OSError) as error:
            raise StoreError(f"{self._where} failed: {error}") from error

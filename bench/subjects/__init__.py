"""The servers that are compared, behind one description."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path

from bench import BenchError, process
from bench.endpoint import Endpoint

# A subject has finished its work when it uses less than this share of a core for this many seconds.
IDLE_SHARE, IDLE_WINDOW = 0.1, 0.3


class Ability(Flag):
    """What a subject is to be measured on."""

    SYNC = auto()
    MIRROR = auto()
    QUERY = auto()
    WATCH = auto()


@dataclass(frozen=True, kw_only=True)
class FirstSync:
    """From starting the server until it has stored every object.

    `folder` is all that is on disk. `stored` leaves out what a database server keeps whatever it holds: its
    catalogs, and WAL segments for reuse.
    """

    wall: float
    cpu: float
    memory: int
    folder: int
    stored: int
    variant: str = ""


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A running server that holds the member's objects once for each of `cluster_prefixes`."""

    column: str
    variant: str = ""
    can: Ability
    endpoint: Endpoint
    pid: int
    cluster_prefixes: list[str]
    fleet_prefix: str = ""
    # The query parameter, if one is needed, that asks for an eventually consistent read.
    cached_read: str = ""
    drops_events: bool = False
    first_sync: FirstSync | None = None
    kubeconfig: Path | None = None  # one that it wrote itself
    database_pid: int | None = None

    @property
    def clusters(self) -> int:
        return len(self.cluster_prefixes)

    def cpu(self) -> float:
        return sum(process.cpu_seconds(pid) for pid in (self.pid, self.database_pid) if pid)

    def peak_memory(self) -> int:
        return process.peak_rss(self.pid) + (process.pss(self.database_pid) if self.database_pid else 0)

    async def cpu_once_idle(self) -> float:
        """The CPU time used so far, once work that was under way has been paid for."""
        used = self.cpu()
        for _ in range(int(process.PATIENCE / IDLE_WINDOW)):
            await asyncio.sleep(IDLE_WINDOW)
            before, used = used, self.cpu()
            if used - before < IDLE_SHARE * IDLE_WINDOW:
                return used
        raise BenchError(f"{self.column} was still busy after {process.PATIENCE} s")


@dataclass(frozen=True)
class Launch:
    """A subject that has not been started yet. `start` gives it synced, and ends it afterwards."""

    column: str
    can: Ability
    start: Callable[[], AbstractAsyncContextManager[Subject]]

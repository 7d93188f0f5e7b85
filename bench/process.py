"""Child processes, and what they consume."""

import asyncio
import re
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench import BenchError
from kubebraid.testing.processes import Workspace

# Fine enough for syncs of many seconds, and rare enough that polling costs a subject next to nothing.
POLL_INTERVAL = 0.1
# Several times the slowest first sync at the default size.
PATIENCE = 900
# Time to shut down in good order before being killed.
STOP_TIMEOUT = 10


@dataclass(frozen=True)
class Process:
    """A running program with all its descendants."""

    child: "subprocess.Popen[bytes]"
    log: Path

    def require_alive(self) -> None:
        if self.child.poll() is not None:
            tail = self.log.read_text(errors="replace")[-2000:]
            raise BenchError(f"{self.log.stem} exited with status {self.child.returncode}:\n{tail}")

    async def until(
        self, goal: str, reached: Callable[[], Awaitable[bool]], every: float = POLL_INTERVAL
    ) -> None:
        """Poll for something that this process should bring about."""
        deadline = time.monotonic() + PATIENCE
        while not await reached():
            self.require_alive()
            if time.monotonic() > deadline:
                raise BenchError(f"{self.log.stem}: no {goal} within {PATIENCE} s")
            await asyncio.sleep(every)


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and its descendants, those that have exited included."""
    while True:
        members = family(pid)
        with suppress(psutil.NoSuchProcess):
            used = sum(map(_own_and_reaped_seconds, members))
            # A child's time moves to its parent when it is reaped. If that happened just now, count again.
            if all(member.is_running() for member in members):
                return used


def _own_and_reaped_seconds(member: psutil.Process) -> float:
    # psutil counts in ticks of 10 ms, too coarse for a few hundred events. This is the process's CPU clock,
    # numbered as clock_getcpuclockid(3) does it.
    try:
        own = time.clock_gettime(~member.pid << 3 | 2)
    except OSError as error:
        raise psutil.NoSuchProcess(member.pid) from error
    times = member.cpu_times()
    return float(own + times.children_user + times.children_system)


def peak_rss(pid: int) -> int:
    """The kernel's own high-water mark, in bytes, so no spike slips between two samples."""
    total = 0
    for member in family(pid):
        with suppress(FileNotFoundError):
            if mark := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{member.pid}/status").read_text()):
                total += int(mark[1]) * 1024
    return total


def pss(pid: int) -> int:
    """Bytes in use now, with memory that the family shares counted once."""
    total = 0
    for member in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().pss
    return total


def folder_size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


@contextmanager
def running(
    workspace: Workspace,
    argv: list[str],
    *,
    env: dict[str, str] | None = None,
    user: str | None = None,
    stop: signal.Signals = signal.SIGTERM,
) -> Iterator[Process]:
    """Run a program for the length of the block. Should this process be killed, the workspace ends it."""
    log = workspace.folder / f"{Path(argv[0]).name}.log"
    with log.open("wb") as output:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=workspace.folder,
            env=env,
            user=user,
            process_group=workspace.group,
        )
    process = Process(child, log)
    try:
        yield process
    except Exception:
        process.require_alive()  # A crash explains more than the refused connection that follows it.
        raise
    finally:
        child.send_signal(stop)
        try:
            child.wait(STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()

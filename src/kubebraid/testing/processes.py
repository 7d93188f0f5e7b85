"""Server processes, with their ports and files, that cannot outlive the process that asked for them."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

LOOPBACK = "127.0.0.1"
# Seconds. Far above the usual few, since many servers may be starting on a busy machine.
STARTUP_TIMEOUT = 180
POLL_INTERVAL = 0.05
_LOG_LINES = 20


class StartupError(RuntimeError):
    """A server exited or never became ready. The message ends with the tail of its log."""


class Workspace:
    """A private folder and the servers that use it. Both go on `close()`, or when this process dies."""

    def __init__(self) -> None:
        # In a group of its own, the janitor escapes signals sent to ours. Servers can join another group
        # only within their session, so it stays in this one.
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        assert self._janitor.stdout
        if not (announcement := os.fsdecode(self._janitor.stdout.readline())):
            self._janitor.communicate()
            raise StartupError("could not set up a temporary folder: see the error above")
        group, _, folder = announcement.removesuffix("\n").partition(" ")
        self.folder = Path(folder)
        self.group = int(group)
        self._cleanup = ExitStack()
        # A line as well as the end of input, which a forked copy of this process would hold back.
        self._cleanup.callback(self._janitor.communicate, b"\n")
        # Go sends every request through these but those to loopback, and nothing listens there. So no
        # object (a webhook, a Node's address) can make a server call another machine.
        dead_end = f"http://{LOOPBACK}:{self.reserve_port()}"
        self.environment = {"HTTP_PROXY": dead_end, "HTTPS_PROXY": dead_end}

    def reserve_port(self) -> int:
        """A free loopback port. On Linux nobody else is given it, even while its server is stopped."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        port: int = holder.getsockname()[1]
        if sys.platform != "linux":  # only Linux lets a server bind beside a socket that is not listening
            holder.close()
        return port

    def server(self, name: str, command: Sequence[str | Path], log: Path) -> "Server":
        server = Server(self, name, command, log)
        self._cleanup.callback(server.kill)
        return server

    def close(self) -> None:
        self._cleanup.close()


class Server:
    """One command, which can be run, killed and run again."""

    def __init__(self, workspace: Workspace, name: str, command: Sequence[str | Path], log: Path) -> None:
        self._workspace = workspace
        self._name = name
        self._command = command
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def spawn(self) -> None:
        if self.pid:
            return
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._workspace.environment,
                process_group=self._workspace.group,
            )

    def wait_until(self, ready: Callable[[], bool]) -> None:
        assert self._process
        deadline = time.monotonic() + STARTUP_TIMEOUT
        while not ready():
            if (status := self._process.poll()) is not None:
                raise self._failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                self.kill()
                raise self._failure(f"was not ready after {STARTUP_TIMEOUT} s")
            time.sleep(POLL_INTERVAL)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Holds the process still, and with it its files and connections."""
        if not (pid := self.pid):
            raise RuntimeError(f"{self._name} is not running")
        os.kill(pid, signal.SIGSTOP)
        try:
            os.waitpid(pid, os.WUNTRACED)
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def _failure(self, what: str) -> StartupError:
        tail = self._log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:]
        return StartupError("\n".join([f"{self._name} {what}. Its log ends:", *tail]))

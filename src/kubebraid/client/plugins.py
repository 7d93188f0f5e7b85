"""Login plugins (a kubeconfig's `exec`): when to run one, and what its answer means.

A plugin may open a browser or lock a token cache, so plugins take turns, and none runs in a loop.
"""

import asyncio
import collections
import contextlib
import logging
import math
import os
import signal
import subprocess
import time
import weakref
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path

import msgspec

from kubebraid.client.credentials import Credential, bearer
from kubebraid.client.entries import Cluster, Exec
from kubebraid.client.errors import CredentialError, one_line

log = logging.getLogger(__name__)

# Long enough for a person to log in with a browser.
RUN_TIMEOUT = 180.0
# How long a plugin keeps the others waiting. It may run on after that.
TURN = 10.0
# The wait after a failed run, or after a run for a 401. It doubles each time in a row.
FIRST_HOLD_OFF = 30.0
LONGEST_HOLD_OFF = 15 * 60.0
# A credential is replaced this long before it expires, but kept at least as long, whatever the clocks say.
EXPIRY_MARGIN = 10.0
# A browser that a plugin started keeps its pipes open: after the exit, wait only this long for their end.
PIPE_GRACE = 1.0
MAX_OUTPUT = 1 << 20
_QUOTED_STDERR = 600


class _HoldOff:
    def __init__(self) -> None:
        self._delay = 0.0
        self._until = -math.inf

    @property
    def active(self) -> bool:
        return time.monotonic() < self._until

    @property
    def just_begun(self) -> bool:
        return time.monotonic() < self._until - self._delay + FIRST_HOLD_OFF

    def extend(self) -> None:
        now = time.monotonic()
        in_a_row = now < self._until + LONGEST_HOLD_OFF
        self._delay = min(self._delay * 2, LONGEST_HOLD_OFF) if in_a_row else FIRST_HOLD_OFF
        self._until = now + self._delay


class Plugin:
    """A `CredentialSource` that all contexts with the same plugin share.

    A run outlives a caller that stops waiting for it, and ends when the last user closes.
    """

    def __init__(self, config: Exec, info: str, turns: "_Turns") -> None:
        self._config = config
        self._info = info
        self._turns = turns
        self._users = 0
        self._credential: Credential | None = None
        self._expires = 0.0  # by the wall clock, which runs on while a laptop sleeps
        self._failure = ""
        self._after_failure = _HoldOff()
        self._after_refusal = _HoldOff()
        self._run: asyncio.Task[None] | None = None

    @classmethod
    def shared(cls, config: Exec, cluster: Cluster) -> "Plugin":
        turns, plugins = _by_loop.setdefault(asyncio.get_running_loop(), (_Turns(), {}))
        key = config, _exec_info(config, cluster)
        plugin = plugins.setdefault(key, cls(*key, turns))
        plugin._users += 1
        return plugin

    async def get(self) -> Credential:
        if self._credential and time.time() < self._expires:
            return self._credential
        return await self._refreshed()

    async def renew(self, refused: Credential, worked: bool) -> Credential:
        if refused != self._credential:
            return await self.get()
        if not self._run:
            # The wait grows only while renewing does not help.
            if self._after_refusal.just_begun if worked else self._after_refusal.active:
                return refused
            self._after_refusal.extend()
        return await self._refreshed()  # meanwhile, other clusters go on with the old credential

    async def close(self) -> None:
        self._users -= 1
        if not self._users and (run := self._run):
            self._run = None
            run.cancel()
            await asyncio.wait([run])

    async def _refreshed(self) -> Credential:
        if not self._run and not self._after_failure.active:
            self._run = asyncio.create_task(self._refresh())
        if run := self._run:
            await asyncio.wait([run])
            if not run.cancelled():
                run.result()
        if self._failure or not self._credential:
            raise CredentialError(self._failure or "the login was cancelled")
        return self._credential

    async def _refresh(self) -> None:
        config = self._config
        try:
            async with self._turns.take(config.command, failed=bool(self._failure)):
                output = await _execute(config, self._info)
            self._credential, expires = _parse(output, config)
            self._expires = max(expires - EXPIRY_MARGIN, time.time() + EXPIRY_MARGIN)
            self._failure, self._after_failure = "", _HoldOff()
        except CredentialError as error:
            self._failure = one_line(f"login plugin {Path(config.command).name}: {error}")
            self._after_failure.extend()
        finally:
            if self._run is asyncio.current_task():
                self._run = None


class _Turns:
    """A lock that nobody keeps for longer than `TURN`, and that likely hangers get last."""

    def __init__(self) -> None:
        self._holder: asyncio.Future[None] | None = None
        self._waiting: dict[asyncio.Future[None], tuple[bool, str]] = {}
        self._overruns = collections.Counter[str]()

    @contextlib.asynccontextmanager
    async def take(self, command: str, failed: bool) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self._waiting[turn] = failed, command
        self._pass_on(None)
        timer = None
        try:
            await turn
            timer = loop.call_later(TURN, self._overrun, turn, command)
            yield
        finally:
            if timer:
                timer.cancel()
            self._waiting.pop(turn, None)
            self._pass_on(turn)

    def _overrun(self, turn: asyncio.Future[None], command: str) -> None:
        self._overruns[command] += 1
        self._pass_on(turn)

    def _pass_on(self, holder: asyncio.Future[None] | None) -> None:
        if self._holder is not holder:
            return
        ranks = {
            turn: (failed, self._overruns[command])
            for turn, (failed, command) in self._waiting.items()
            if not turn.done()
        }
        self._holder = min(ranks, key=ranks.__getitem__, default=None)
        if self._holder:
            self._holder.set_result(None)


_by_loop = weakref.WeakKeyDictionary[
    asyncio.AbstractEventLoop, tuple[_Turns, dict[tuple[Exec, str], Plugin]]
]()


class _Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout = bytearray()
        self._stderr = b""
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_QUOTED_STDERR:]
        elif len(self.stdout) <= MAX_OUTPUT:
            self.stdout += data
            if len(self.stdout) > MAX_OUTPUT:
                self.exited.set()  # there is no point in waiting

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def explain(self, event: str) -> str:
        said = one_line(self._stderr.decode(errors="replace"))
        return f"{event}: {said}" if said else event


async def _execute(config: Exec, info: str) -> bytes:
    loop = asyncio.get_running_loop()
    env = os.environ | {each.name: each.value or "" for each in config.env} | {"KUBERNETES_EXEC_INFO": info}
    try:
        transport, process = await loop.subprocess_exec(
            _Process, config.command, *config.args, stdin=subprocess.DEVNULL, env=env, start_new_session=True
        )
    except FileNotFoundError:
        raise CredentialError(f"{config.command} is not installed. {config.install_hint}") from None
    except (OSError, ValueError) as error:
        raise CredentialError(f"cannot run it: {getattr(error, 'strerror', error)}") from None

    # A plugin that waits for a person has usually printed where to log in.
    notice = loop.call_later(
        TURN, lambda: log.warning("%s", process.explain(f"Waiting for the login plugin {config.command!r}"))
    )
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.exited.wait(), RUN_TIMEOUT)
        if len(process.stdout) > MAX_OUTPUT:
            raise CredentialError(f"it printed more than {MAX_OUTPUT >> 20} MiB")
        if (code := transport.get_returncode()) is None:
            raise CredentialError(process.explain(f"no answer in {RUN_TIMEOUT:g} s"))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.drained.wait(), PIPE_GRACE)
        if code:
            raise CredentialError(process.explain(f"exit code {code}"))
        return bytes(process.stdout)
    finally:
        notice.cancel()
        if transport.get_returncode() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.drained.wait(), PIPE_GRACE)
        transport.close()


def _exec_info(config: Exec, cluster: Cluster) -> str:
    spec: dict[str, object] = {"interactive": False}
    if config.provide_cluster_info:
        details = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure,
            "certificate-authority-data": cluster.ca_data,
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
        }
        spec["cluster"] = {name: value for name, value in details.items() if value} | {
            "config": msgspec.Raw(cluster.plugin_config or b"null")
        }
    request = {"kind": "ExecCredential", "apiVersion": config.api_version, "spec": spec}
    return msgspec.json.encode(request).decode()


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def _parse(output: bytes, config: Exec) -> tuple[Credential, float]:
    """The credential, and when it expires."""
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise CredentialError(f"its output is no ExecCredential: {error}") from None
    if answer.api_version != config.api_version:
        raise CredentialError(f"it speaks {answer.api_version}, and the kubeconfig {config.api_version}")
    status = answer.status
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (key or status.token):
        raise CredentialError("it gave neither a token nor both a certificate and its key")
    credential = Credential(bearer((status.token or "").strip()), certificate.encode(), key.encode())
    return credential, status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf

"""Requests and streams to one API server."""

import asyncio
import contextlib
import email.utils
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Self
from urllib.parse import urlencode

import aiohttp
from isal import igzip_lib
from multidict import CIMultiDict
from yarl import URL

from kubebraid.client import network, tls
from kubebraid.client.credentials import Credential, CredentialSource, Stored, impersonation_headers
from kubebraid.client.errors import CredentialError, Unreachable, one_line
from kubebraid.client.kubeconfig import Context
from kubebraid.client.plugins import Plugin
from kubebraid.kube.status import parse_error

# After decompression. A page of 500 pods takes 4 MB.
MAX_BODY = 512 << 20
_MAX_ERROR_BODY = 1 << 20
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_PLAIN = {"Accept-Encoding": "identity"}
_DROPPED = "the connection was dropped from this end"


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Stream:
    """A response's bytes as they arrive. It ends only where the server ended it; all else is `Unreachable`.

    Only time spent waiting for the server counts as idle. Unread, a stream holds the server back.
    """

    def __init__(self, response: aiohttp.ClientResponse, peer: str, idle: float) -> None:
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._read = response.content.readany
        self._peer = peer
        self._idle = idle
        self._waiting_since: float | None = None
        self._failure = ""
        # One timer that looks now and then, since setting one for each read would cost more than the read.
        self._watchdog = asyncio.get_running_loop().call_later(idle, self._check_idle)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self._waiting_since = time.monotonic()
        try:
            chunk = await self._read()
        except (*_NETWORK_ERRORS, RuntimeError) as error:  # the last is aiohttp's for a closed connection
            raise Unreachable(f"{self._peer}: {self._failure or network.describe(error)}") from None
        finally:
            self._waiting_since = None
        if chunk:
            return chunk
        if self._failure:
            raise Unreachable(f"{self._peer}: {self._failure}")
        raise StopAsyncIteration

    def _check_idle(self) -> None:
        silence = 0.0 if self._waiting_since is None else time.monotonic() - self._waiting_since
        if silence >= self._idle:
            self._end(f"silent for {self._idle:g} s")
        else:
            self._watchdog = asyncio.get_running_loop().call_later(self._idle - silence, self._check_idle)

    def _end(self, failure: str) -> None:
        self._failure = self._failure or failure
        self._watchdog.cancel()
        _discard(self._response)


class Api:
    """One server, as one context's user. Every failure is an `ApiError` or `Unreachable`.

    Credentials go to that server alone: no redirect is followed.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self._peer = context.server
        self._session: aiohttp.ClientSession | None = None
        self._credentials: CredentialSource | None = None
        self._accepted: Credential | None = None
        self._headers = CIMultiDict[str]()
        self._tls: tuple[Credential, ssl.SSLContext] | None = None
        self._deadlines: set[asyncio.Timeout] = set()
        self._streams: set[Stream] = set()
        self._closed = False

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 60,
    ) -> Reply:
        """Send to the escaped `path` and read the whole answer, within `timeout` seconds, login included."""
        async with self._attempt(timeout) as (session, credential):
            response = await self._send(session, credential, method, path, params, headers, body)
            content = await _read(response, MAX_BODY)
        if len(content) > MAX_BODY:
            raise Unreachable(f"{self._peer}: the answer is larger than {MAX_BODY >> 20} MiB")
        return Reply(response.status, response.headers, content)

    @contextlib.asynccontextmanager
    async def stream(
        self,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        idle: float,
    ) -> AsyncIterator[Stream]:
        """GET `path` and follow the answer, giving up after `idle` seconds of silence."""
        async with self._attempt(idle) as (session, credential):
            response = await self._send(
                session, credential, "GET", path, params, _PLAIN | dict(headers or {}), None
            )
        stream = Stream(response, self._peer, idle)
        self._streams.add(stream)
        try:
            yield stream
        finally:
            self._streams.discard(stream)
            stream._end(_DROPPED)

    async def reset(self) -> None:
        """Drop every connection. Requests and streams under way raise `Unreachable`; later ones reconnect."""
        for stream in self._streams:
            stream._end(_DROPPED)
        while self._deadlines:
            if not (deadline := self._deadlines.pop()).expired():
                deadline.reschedule(0)
        session, self._session = self._session, None
        if session:
            await session.close()

    async def close(self) -> None:
        self._closed = True
        credentials, self._credentials = self._credentials, None
        try:
            await self.reset()
        finally:
            if credentials:
                await credentials.close()

    def _open(self) -> tuple[aiohttp.ClientSession, CredentialSource]:
        cluster, user = self.context.cluster, self.context.user
        if self.context.problem or self._closed:
            raise Unreachable(self.context.problem or f"{self._peer}: the client is closed")
        if self._session is None:
            proxy = network.proxy_for(cluster)
            self._peer = cluster.server + (f" through {proxy.host_port_subcomponent}" if proxy else "")
            self._headers = CIMultiDict(impersonation_headers(user))
            self._headers["Accept"] = "application/json"
            self._headers["Accept-Encoding"] = "identity" if cluster.disable_compression else "gzip"
            self._headers["User-Agent"] = "kubebraid"
            self._session = network.new_session(proxy)
        if self._credentials is None:
            self._credentials = Plugin.shared(user.exec, cluster) if user.exec else Stored(user)
        return self._session, self._credentials

    @contextlib.asynccontextmanager
    async def _attempt(self, timeout: float) -> AsyncIterator[tuple[aiohttp.ClientSession, Credential]]:
        """Log in, and run the block until `timeout` or a reset, turning its failures into `Unreachable`."""
        session, credentials = self._open()
        credential = None
        deadline = asyncio.timeout(timeout)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                credential = await credentials.get()
                yield session, credential
        except (*_NETWORK_ERRORS, RuntimeError) as error:
            if deadline not in self._deadlines:
                reason = _DROPPED
            elif not deadline.expired():
                if isinstance(error, RuntimeError) and str(error) != "Connection closed.":
                    raise
                reason = network.describe(error)
            elif credential:
                reason = f"no answer in {timeout:g} s"
            else:
                raise CredentialError("still waiting for the login plugin") from None
            raise Unreachable(f"{self._peer}: {reason}") from None
        finally:
            self._deadlines.discard(deadline)

    async def _send(
        self,
        session: aiohttp.ClientSession,
        credential: Credential,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str] | None,
        body: bytes | None,
    ) -> aiohttp.ClientResponse:
        """A successful response, with its body still to be read."""
        if not path.startswith("/"):  # it would become part of the host
            raise ValueError(f"the path {path!r} does not start with a slash")
        query = f"{'&' if '?' in path else '?'}{urlencode(params)}" if params else ""
        url = URL(f"{self.context.server}{path}{query}", encoded=True)
        sent = self._headers.copy()
        if body is not None:
            sent["Content-Type"] = "application/json"
        sent.update(headers or {})

        for may_renew in True, False:
            if credential.authorization:
                sent["Authorization"] = credential.authorization
            response = await session.request(
                method,
                url,
                headers=sent,
                data=body,
                allow_redirects=False,
                auto_decompress=False,
                ssl=self._tls_for(credential) if url.scheme == "https" else True,
                server_hostname=self.context.cluster.tls_server_name or None,
            )
            if response.status < 300 or response.status == 304:
                self._accepted = credential
                return response
            content = await _read(response, _MAX_ERROR_BODY)
            if response.status != 401 or not may_renew or not self._credentials:
                break
            refused = credential
            credential = await self._credentials.renew(refused, worked=refused == self._accepted)
            if credential == refused:
                break
            sent.popall("Authorization", None)

        if response.status < 400:
            target = one_line(response.headers.get("Location", "").partition("?")[0])
            raise Unreachable(f"{self._peer}: redirected to {target or 'nowhere'}, which is not followed")
        error = parse_error(content, response.status)
        if (seconds := _retry_after(response.headers.get("Retry-After", ""))) is not None:
            error.details["retryAfterSeconds"] = seconds
        raise error

    def _tls_for(self, credential: Credential) -> ssl.SSLContext:
        # Connections are pooled by this object, so a new certificate gets new ones.
        if self._tls is None or self._tls[0].certificate != credential.certificate:
            cluster = self.context.cluster
            context = tls.client_context(
                cluster.ca_data, cluster.insecure, credential.certificate, credential.key
            )
            self._tls = credential, context
        return self._tls[1]


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or as much of it as shows that it is over `limit`."""
    chunks, size = [], 0
    try:
        while size <= limit and (chunk := await response.content.readany()):
            chunks.append(chunk)
            size += len(chunk)
    finally:
        _discard(response)
    body = b"".join(chunks)
    if size > limit or not body or response.headers.get("Content-Encoding") != "gzip":
        return body
    # In one piece and with isal, gzip costs a third of what decrypting and copying the plain bytes would.
    stated = int.from_bytes(body[-4:], "little")
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
    with contextlib.suppress(igzip_lib.IsalError):  # type: ignore[arg-type]
        body = inflater.decompress(body, min(stated, limit) + 1)
        if inflater.eof or len(body) > limit:
            return body
    raise aiohttp.ClientPayloadError("the answer is not valid gzip")


def _discard(response: aiohttp.ClientResponse) -> None:
    # A finished response has given its connection back. An unfinished one's peer may be dead,
    # and a TLS goodbye would keep the socket for half a minute.
    if response.connection and response.connection.transport:
        response.connection.transport.abort()
    response.close()


def _retry_after(header: str) -> int | None:
    try:
        if header.isdecimal():
            return int(header)
        return max(0, round(email.utils.parsedate_to_datetime(header).timestamp() - time.time()))
    except (ValueError, OverflowError):
        return None

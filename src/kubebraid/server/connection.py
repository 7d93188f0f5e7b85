"""HTTP/1.1 connections, on httptools' parser.

aiohttp's server spends 70 µs on each request, which is most of what a get may cost. This spends 25.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple, cast

import httptools

MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 3 << 20  # kube-apiserver's
MAX_PIPELINED = 32
# Longer than Go keeps an idle connection, so that it is the client who closes.
IDLE_SECONDS = 120.0

_HEAD_TOO_LARGE = f"the request's URL and headers are larger than {MAX_HEAD_BYTES >> 10} KiB"
_BODY_TOO_LARGE = f"the request's body is larger than {MAX_BODY_BYTES >> 20} MiB"


class Request(NamedTuple):
    method: bytes
    target: bytes
    headers: dict[bytes, bytes]  # by lower-case name
    keep_alive: bool
    chunked: bool  # whether the client understands a chunked answer
    body: bytes = b""
    fault: tuple[int, str] | None = None  # why it cannot be read, with the status to answer


Handler = Callable[["Connection", Request], Awaitable[None]]


class Connection(asyncio.Protocol):
    """Hands requests to `handler` one at a time, and cancels it when the client goes."""

    def __init__(self, handler: Handler, connections: set["Connection"]) -> None:
        self._handler = handler
        self._connections = connections
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._requests: deque[Request] = deque()
        self._arrival: asyncio.Future[None] = self._loop.create_future()
        self._drained: asyncio.Future[None] | None = None
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._unparsed = 0  # bytes that the parser has taken and not handed over, as of a header without end
        self._reading = True
        self._was_used = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)
        self._idle_timer = self._loop.call_later(IDLE_SECONDS, self._check_idle)
        self.task = self._loop.create_task(self._answer())

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._idle_timer.cancel()
        self.task.cancel()

    def data_received(self, data: bytes) -> None:
        if not self._reading:
            return
        self._unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:  # its request is queued, and answered as any other
            self._reading = False
        except httptools.HttpParserError as error:
            self._refuse(400, f"the request is not valid HTTP: {error}")
        if self._unparsed > MAX_HEAD_BYTES:
            self._refuse(431, _HEAD_TOO_LARGE)

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        name, headers = name.lower(), self._headers
        headers[name] = b"%b, %b" % (headers[name], value) if name in headers else value

    def on_headers_complete(self) -> None:
        headers = self._headers
        if (
            self._unparsed > MAX_HEAD_BYTES
            and len(self._target) + sum(map(len, headers.values())) > MAX_HEAD_BYTES
        ):
            self._refuse(431, _HEAD_TOO_LARGE)
        elif int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            self._refuse(413, _BODY_TOO_LARGE)
        elif b"expect" in headers and not self._requests:
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, piece: bytes) -> None:
        self._unparsed = 0
        self._body += piece
        if len(self._body) > MAX_BODY_BYTES:
            self._refuse(413, _BODY_TOO_LARGE)

    def on_message_complete(self) -> None:
        parser = self._parser
        chunked = parser.get_http_version() == "1.1"
        keep_alive = chunked and parser.should_keep_alive() and not parser.should_upgrade()
        if len(self._requests) > MAX_PIPELINED:
            self._refuse(429, f"more than {MAX_PIPELINED} requests are waiting on one connection")
        self._queue(
            Request(parser.get_method(), self._target, self._headers, keep_alive, chunked, bytes(self._body))
        )
        self._target, self._headers, self._unparsed = b"", {}, 0
        self._body.clear()

    def pause_writing(self) -> None:
        self._drained = self._loop.create_future()

    def resume_writing(self) -> None:
        if self._drained and not self._drained.done():
            self._drained.set_result(None)
        self._drained = None

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        """Wait while the client is slow to read."""
        if self._drained:
            await self._drained

    def abort(self) -> None:
        self._transport.abort()

    async def _answer(self) -> None:
        while True:
            if not self._requests:
                await self._arrival
            request = self._requests[0]
            await self._handler(self, request)
            if not request.keep_alive:
                return self._transport.close()
            if self._drained:
                await self._drained
            self._requests.popleft()
            self._arrival, self._was_used = self._loop.create_future(), True

    def _queue(self, request: Request) -> None:
        if self._reading:
            self._requests.append(request)
            if not self._arrival.done():
                self._arrival.set_result(None)

    def _refuse(self, status: int, reason: str) -> None:
        self._queue(Request(b"GET", b"/", {}, False, False, fault=(status, reason)))
        self._reading = False

    def _check_idle(self) -> None:
        if self._requests or self._was_used:
            self._was_used = False
            self._idle_timer = self._loop.call_later(IDLE_SECONDS, self._check_idle)
        else:
            self.abort()

"""One request and its answer."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from isal import isal_zlib

from kubebraid.client.errors import one_line
from kubebraid.kube.status import ApiError
from kubebraid.server.connection import Connection, Request

JSON = "application/json"
# As in kube-apiserver, smaller answers are not worth compressing.
GZIP_BYTES = 128 << 10
_GZIP_WINDOW = 31
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Exchange:
    """Headers and warnings go with the answer whether or not it is a success."""

    __slots__ = ("_gzip", "_headers", "_streaming", "connection", "content_type", "path", "query", "request")

    def __init__(self, connection: Connection, request: Request, headers: bytes) -> None:
        self.connection = connection
        self.request = request
        self.content_type = JSON
        self.path, _, query = request.target.decode(errors="replace").partition("?")
        # Of a repeated parameter, an API server takes the first.
        self.query = dict(reversed(parse_qsl(query, keep_blank_values=True))) if query else {}
        self._headers = headers if request.keep_alive else headers + b"Connection: close\r\n"
        self._streaming = False
        self._gzip: Any = None

    def header(self, lower_case_name: bytes) -> str:
        return self.request.headers.get(lower_case_name, b"").decode("latin-1")

    def add_header(self, name: str, value: str) -> None:
        self._headers += f"{name}: {one_line(value)}\r\n".encode("ascii", "replace")

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            quoted = warning.replace("\\", "\\\\").replace('"', '\\"')
            self.add_header("Warning", f'299 - "{quoted}"')

    def json(self, value: object) -> None:
        self.reply(msgspec.json.encode(value))

    def reply(self, body: bytes, status: int = 200) -> None:
        if len(body) > GZIP_BYTES and self._start_gzip():
            body = self._gzip.compress(body) + self._gzip.flush()
        head = self._head(status, b"Content-Length: %d\r\n" % len(body))
        self.connection.write(head if self.request.method == b"HEAD" else head + body)

    def refuse(self, error: ApiError) -> None:
        if self._streaming:  # too late for a status: a cut connection cannot pass for a whole answer
            return self.connection.abort()
        self.content_type = JSON
        if error.retry_after:
            self.add_header("Retry-After", str(round(error.retry_after)))
        return self.reply(msgspec.json.encode(error.status()), error.code)

    def begin(self) -> None:
        """Start an answer of unknown length."""
        self._streaming = True
        self.connection.write(self._head(200, b"Transfer-Encoding: chunked\r\n" * self.request.chunked))

    async def send(self, part: bytes) -> None:
        """Send part of a long answer, waiting while the client is slow."""
        if not self._streaming:
            self._start_gzip()
            self.begin()
        self._write(self._gzip.compress(part) if self._gzip else part)
        await self.connection.drain()

    def finish(self, rest: bytes = b"") -> None:
        if not self._streaming:
            return self.reply(rest)
        self._write(self._gzip.compress(rest) + self._gzip.flush() if self._gzip else rest)
        return self.connection.write(b"0\r\n\r\n" * self.request.chunked)

    def _write(self, part: bytes) -> None:
        if part:  # an empty chunk would end the answer
            self.connection.write(b"%x\r\n%b\r\n" % (len(part), part) if self.request.chunked else part)

    def _head(self, status: int, framing: bytes) -> bytes:
        return b"HTTP/1.1 %d %b\r\nContent-Type: %b\r\n%b%b\r\n" % (
            status, _PHRASES.get(status, b""), self.content_type.encode(), self._headers, framing,
        )  # fmt: skip

    def _start_gzip(self) -> bool:
        if "gzip" in self.header(b"accept-encoding"):
            self._gzip = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW)
            self._headers += b"Content-Encoding: gzip\r\nVary: Accept-Encoding\r\n"
        return self._gzip is not None

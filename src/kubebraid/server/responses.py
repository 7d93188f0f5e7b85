"""Putting answers on the wire."""

from collections.abc import Sequence
from typing import Any

import msgspec
from aiohttp import web
from isal import isal_zlib
from multidict import CIMultiDict

from kubebraid.client.errors import one_line
from kubebraid.kube.status import ApiError

JSON = "application/json"
# As in kube-apiserver, smaller answers are not worth compressing.
GZIP_BYTES = 128 << 10
_GZIP_WINDOW = 31


class Exchange:
    """One request, and the headers that its answer will carry whether or not it succeeds."""

    __slots__ = ("_gzip", "headers", "query", "request", "stream")

    def __init__(self, request: web.BaseRequest, headers: CIMultiDict[str]) -> None:
        self.request = request
        self.headers = headers
        self.query = request.query
        self.stream: web.StreamResponse | None = None
        self._gzip: Any = None

    @property
    def accept(self) -> str:
        return self.request.headers.get("Accept", "")

    def warn(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            quoted = one_line(warning).replace("\\", "\\\\").replace('"', '\\"')
            self.headers.add("Warning", f'299 - "{quoted.encode("ascii", "replace").decode()}"')

    def json(self, value: object) -> web.Response:
        return self.reply(msgspec.json.encode(value))

    def reply(self, body: bytes, status: int = 200) -> web.Response:
        if len(body) > GZIP_BYTES and self._start_gzip():
            body = self._gzip.compress(body) + self._gzip.flush()
        return web.Response(body=body, status=status, headers=self.headers)

    def refuse(self, error: ApiError) -> web.StreamResponse:
        if self.stream:  # too late for a status: a cut connection cannot pass for a whole answer
            self.abort()
            return self.stream
        self.headers["Content-Type"] = JSON
        if error.retry_after:
            self.headers["Retry-After"] = str(round(error.retry_after))
        return self.reply(msgspec.json.encode(error.status()), error.code)

    def abort(self) -> None:
        if transport := self.request.transport:
            transport.abort()

    async def begin(self) -> web.StreamResponse:
        self.stream = web.StreamResponse(headers=self.headers)
        await self.stream.prepare(self.request)
        return self.stream

    async def send(self, part: bytes) -> None:
        """Send part of a long answer, waiting while the client is slow."""
        if not self.stream:
            self._start_gzip()
        stream = self.stream or await self.begin()
        await stream.write(self._gzip.compress(part) if self._gzip else part)

    async def finish(self, rest: bytes) -> web.StreamResponse:
        if not self.stream:
            return self.reply(rest)
        await self.stream.write_eof(self._gzip.compress(rest) + self._gzip.flush() if self._gzip else rest)
        return self.stream

    def _start_gzip(self) -> bool:
        if "gzip" in self.request.headers.get("Accept-Encoding", ""):
            self._gzip = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW)
            self.headers.update({"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
        return self._gzip is not None

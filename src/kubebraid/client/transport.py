"""What discovery, the list-watch loop and the library need from a server, real or in memory."""

from collections.abc import AsyncIterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from kubebraid.client.api import Reply


class Transport(Protocol):
    """Requests and streams as `Api` makes them. Every failure is an `ApiError` or `Unreachable`."""

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 60,
    ) -> Reply: ...

    def stream(
        self,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        idle: float,
    ) -> AbstractAsyncContextManager[AsyncIterable[bytes]]: ...

    async def close(self) -> None: ...

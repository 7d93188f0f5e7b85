"""Watch connections that note when each change arrives."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from bench import BenchError
from bench.endpoint import Endpoint
from bench.member import STAMP

# Handshakes in flight at once: fewer than a listener's backlog, so that none waits for a retransmission.
OPENING_AT_ONCE = 50

_STAMP_KEY = f'"{STAMP}":"'.encode()


class Watcher:
    """One watch. Anything but the modification of a stamped object, and the stream's end, is an error."""

    def __init__(self) -> None:
        self.stamps: list[int] = []
        self.arrivals: list[int] = []

    @property
    def delays(self) -> list[float]:
        return [(arrival - stamp) / 1e9 for stamp, arrival in zip(self.stamps, self.arrivals, strict=True)]

    def missed(self, due: list[int]) -> int:
        """How many of the changes due never came. One that was not due, or came too often, is an error."""
        if surplus := Counter(self.stamps) - Counter(due):
            raise BenchError(f"a watcher got {surplus.total()} events that were not due to it")
        return len(due) - len(self.stamps)

    async def follow(self, response: aiohttp.ClientResponse) -> None:
        # Searching is far cheaper than parsing, and this process shares the machine with the server.
        rest = b""
        async with response:
            async for data in response.content.iter_any():
                now, text, start = time.time_ns(), rest + data, 0
                while (end := text.find(b"\n", start)) >= 0:
                    key = text.find(_STAMP_KEY, start, end)
                    if key < 0 or not text.startswith(b'{"type":"MODIFIED"', start):
                        raise BenchError(f"a watcher got an unexpected event: {text[start:end][:300]!r}")
                    digits = key + len(_STAMP_KEY)
                    self.stamps.append(int(text[digits : text.index(b'"', digits)]))
                    self.arrivals.append(now)
                    start = end + 1
                rest = text[start:]
        raise BenchError("the server ended a watch")


@asynccontextmanager
async def watching(endpoint: Endpoint, paths: list[str]) -> AsyncIterator[list[Watcher]]:
    """A watcher for each path, on a connection of its own, that the server has accepted."""
    watchers = [Watcher() for _ in paths]
    turn = asyncio.Semaphore(OPENING_AT_ONCE)
    async with endpoint.session() as http, asyncio.TaskGroup() as group:

        async def start(watcher: Watcher, path: str) -> asyncio.Task[None]:
            async with turn:
                return group.create_task(watcher.follow(await http.get(path)))

        starts = [group.create_task(start(*pair)) for pair in zip(watchers, paths, strict=True)]
        followers = await asyncio.gather(*starts)
        yield watchers
        for follower in followers:
            follower.cancel()

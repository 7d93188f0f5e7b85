"""A load generator for gets, cheap enough that the server is what limits the rate.

It reads TLS sockets directly, since an event loop's TLS layer would cost more than all the rest of a get.
"""

import re
import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import cycle, takewhile
from selectors import EVENT_READ, DefaultSelector
from typing import NamedTuple

from bench import BenchError
from bench.endpoint import ANSWER_TIMEOUT, Endpoint

CONNECTIONS = 16

# A read of this size takes a whole TLS record, so nothing waits in OpenSSL where the selector cannot see it.
_RECORD = 1 << 14
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_LAST_CHUNK = b"\r\n0\r\n\r\n"

# A path, and text that a right answer holds.
Get = tuple[str, str]
_Request = tuple[bytes, bytes]


class Load(NamedTuple):
    """`cpu` is what the generator itself used."""

    answers: int
    seconds: float
    cpu: float


def get_each(endpoint: Endpoint, gets: Iterable[Get]) -> None:
    """Send every get once, and fail at the first wrong answer."""
    _drive(endpoint, iter(_encode(endpoint, gets)))


def get_for(endpoint: Endpoint, gets: Iterable[Get], seconds: float) -> Load:
    """Send the gets round and round, as fast as they are answered, and fail at the first wrong answer."""

    def requests() -> Iterator[_Request]:
        end = time.perf_counter() + seconds
        yield from takewhile(lambda _: time.perf_counter() < end, cycle(encoded))

    encoded = _encode(endpoint, gets)
    return _drive(endpoint, requests())


def _encode(endpoint: Endpoint, gets: Iterable[Get]) -> list[_Request]:
    fields = {"Host": "{}:{}".format(*endpoint.address), **endpoint.headers}
    headers = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return [(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode(), proof.encode()) for path, proof in gets]


def _drive(endpoint: Endpoint, requests: Iterator[_Request]) -> Load:
    with DefaultSelector() as selector, ExitStack() as opened:
        connections = [_Connection(opened.enter_context(_connect(endpoint))) for _ in range(CONNECTIONS)]
        began, cpu = time.perf_counter(), time.process_time()
        waiting = answers = 0
        for connection, request in zip(connections, requests, strict=False):
            selector.register(connection.socket, EVENT_READ, connection)
            connection.send(request)
            waiting += 1
        while waiting:
            if not (ready := selector.select(ANSWER_TIMEOUT)):
                raise BenchError(f"no answer to a get within {ANSWER_TIMEOUT} s")
            for key, _ in ready:
                if key.data.receive():
                    answers += 1
                    if following := next(requests, None):
                        key.data.send(following)
                    else:
                        waiting -= 1
        return Load(answers, time.perf_counter() - began, time.process_time() - cpu)


def _connect(endpoint: Endpoint) -> ssl.SSLSocket:
    plain = socket.create_connection(endpoint.address, ANSWER_TIMEOUT)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    secure = endpoint.tls.wrap_socket(plain, server_hostname=endpoint.address[0])
    secure.setblocking(False)
    return secure


class _Connection:
    """Has one request in flight at a time, and accepts only a right answer to it."""

    def __init__(self, connected: ssl.SSLSocket) -> None:
        self.socket = connected
        self._received = self._proof = b""

    def send(self, request: _Request) -> None:
        text, self._proof = request
        self._received = b""
        self.socket.write(text)

    def receive(self) -> bool:
        """Read what has come, and say whether that completes the answer."""
        try:
            data = self.socket.read(_RECORD)
        except ssl.SSLWantReadError:
            return False
        if not data:
            raise BenchError("the server closed a connection during gets")
        self._received = answer = self._received + data
        head = answer.find(b"\r\n\r\n")
        if head < 0:
            return False
        if length := _CONTENT_LENGTH.search(answer, 0, head):
            if len(answer) < head + 4 + int(length[1]):
                return False
        elif not answer.endswith(_LAST_CHUNK):
            return False
        if not (answer.startswith(b"HTTP/1.1 200") and self._proof in answer):
            raise BenchError(f"a get for {self._proof!r} was answered with {answer[:600]!r}")
        return True

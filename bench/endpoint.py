"""Where a server is, and the clients that every subject is measured with. None of them asks for gzip."""

import base64
import ssl
import time
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
import yaml

from bench import BenchError
from kubebraid.testing import Cluster

# Longer than the slowest honest answer (Clusterpedia's list of everything), so that only a hang meets it.
ANSWER_TIMEOUT = 300


@dataclass(frozen=True)
class Endpoint:
    """A Kubernetes API server on loopback, reached with TLS and a token."""

    url: str
    authority: str
    token: str

    def __post_init__(self) -> None:
        if self.address[0] != "127.0.0.1":
            raise BenchError(f"{self.url} is not on 127.0.0.1: the benchmark loads only throwaway servers")

    @classmethod
    def of(cls, cluster: Cluster) -> "Endpoint":
        return cls(cluster.url, cluster.ca_pem.decode(), cluster.token)

    @classmethod
    def from_kubeconfig(cls, path: Path) -> "Endpoint":
        """The server of the current context, whose certificate authority and token must be inline."""
        try:
            config = yaml.safe_load(path.read_bytes())

            def entry(kind: str, name: str) -> Any:
                return {item["name"]: item[kind] for item in config[f"{kind}s"]}[name]

            context = entry("context", config["current-context"])
            cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
            authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
            return cls(cluster["server"], authority, user["token"])
        except (KeyError, TypeError, yaml.YAMLError) as error:
            raise BenchError(f"{path} is no kubeconfig with an inline CA and token: {error!r}") from error

    def kubeconfig(self, names: list[str]) -> str:
        """A kubeconfig in which this one server is a cluster under each of the names."""
        authority = base64.b64encode(self.authority.encode()).decode()
        return yaml.safe_dump(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": names[0],
                "contexts": [{"name": name, "context": {"cluster": name, "user": "bench"}} for name in names],
                "clusters": [
                    {"name": name, "cluster": {"server": self.url, "certificate-authority-data": authority}}
                    for name in names
                ],
                "users": [{"name": "bench", "user": {"token": self.token}}],
            }
        )

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or 443

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authority)

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
        }

    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            self.url,
            headers=self.headers,
            connector=aiohttp.TCPConnector(ssl=self.tls, limit=0),
            timeout=aiohttp.ClientTimeout(total=ANSWER_TIMEOUT),
            raise_for_status=_require_success,
            read_bufsize=1 << 20,
        )

    async def get_json(self, path: str) -> Any:
        async with self.session() as http, http.get(path) as response:
            return await response.json()

    def timed_get(self, path: str, accept: str = "application/json") -> tuple[float, bytes]:
        """The seconds from before connecting to the last byte of the body, and that body."""
        connection = HTTPSConnection(*self.address, context=self.tls, timeout=ANSWER_TIMEOUT)
        try:
            began = time.perf_counter()
            connection.request("GET", path, headers={**self.headers, "Accept": accept})
            response = connection.getresponse()
            # Small reads, joined off the clock: growing one huge buffer would be charged to the server.
            pieces = list(iter(lambda: response.read(1 << 16), b""))
            seconds = time.perf_counter() - began
        finally:
            connection.close()
        body = b"".join(pieces)
        if response.status != 200:
            raise BenchError(f"GET {path}: {response.status} {body[:300]!r}")
        return seconds, body


class _Listing(msgspec.Struct):
    items: list[msgspec.Raw] = []
    rows: list[msgspec.Raw] = []


def count_items(body: bytes) -> int:
    """How many objects a list or a Table holds."""
    listing = msgspec.json.decode(body, type=_Listing)
    return len(listing.items) + len(listing.rows)


async def _require_success(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise BenchError(f"{response.method} {response.url}: {response.status} {await response.text():.300}")

"""A server, and the resources that it has."""

import asyncio

import msgspec

from kubebraid.client.discovery import Discovery
from kubebraid.client.errors import Unreachable
from kubebraid.client.transport import Transport
from kubebraid.kube.resources import Resource, is_glob, resolve
from kubebraid.kube.status import Unavailable
from kubebraid.runtime.errors import UnknownResource


class Endpoint:
    """A cluster's API server, a hub's view of that cluster, or with no `cluster` a hub's fleet view."""

    def __init__(self, api: Transport, cluster: str, *, hub: bool = False) -> None:
        self.api = api
        self.cluster = cluster
        self.hub = hub
        self._discovery = Discovery(api)
        self._resolved: dict[str, Resource] = {}
        self._asking = asyncio.Lock()
        self._failure: Unreachable | None = None

    async def resolve(self, spelling: str) -> Resource:
        """What kubectl would take `spelling` for. Only a miss asks the server."""
        if known := self._resolved.get(spelling) or self._find(spelling):
            return known
        await self._refresh()
        if found := self._find(spelling):
            return found
        group = spelling.partition(".")[2]
        if any(f".{group}".endswith(f".{failed}") for failed in self._discovery.failed):
            raise Unavailable(f"the API group of {spelling!r} does not answer")
        raise self.lacks(spelling)

    def lacks(self, spelling: str) -> UnknownResource:
        """The error for a resource that the server does not have. The next look-up asks again."""
        if self._resolved.pop(spelling, None):
            self._discovery = Discovery(self.api)
        if self.hub:
            return UnknownResource(
                f"the hub does not mirror {spelling!r} from {self.cluster or 'any cluster'}"
            )
        return UnknownResource(f"{self.cluster} has no resource {spelling!r}")

    def _find(self, spelling: str) -> Resource | None:
        if is_glob(spelling):
            raise ValueError(f"{spelling!r} is a pattern, where one resource must be named")
        for resource in resolve(spelling, self._discovery.resources):
            self._resolved[spelling] = resource
            return resource
        return None

    async def _refresh(self) -> None:
        """Callers that queue up behind a server that gives no answer all fail with the first."""
        earlier = self._failure
        async with self._asking:
            if self._failure is earlier:
                try:
                    await self._discovery.refresh()
                    self._failure = None
                except msgspec.DecodeError as error:
                    self._failure = Unreachable(f"the server's discovery cannot be read: {error}")
                except Unreachable as error:
                    self._failure = error
            if self._failure:
                raise self._failure

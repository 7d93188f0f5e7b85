"""A fleet in memory, for testing controllers."""

from collections.abc import Mapping
from typing import Self

from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.fleet import Fleet
from kubebraid.runtime.roster import Member, Roster
from kubebraid.testing.fake_server import FakeServer


class FakeFleet(Fleet):
    """A `Fleet` whose informers and clients are the real ones, and whose servers are `FakeServer`s.

    Use it with `async with`. Each cluster starts with the namespaces `default` and `kube-system`.
    """

    def __init__(self, *clusters: str) -> None:
        super().__init__(Roster())
        self.servers: dict[str, FakeServer] = {}
        for name in clusters:
            self.join(name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._watches.close()

    def join(self, name: str, labels: Mapping[str, str] = {}) -> None:
        """Add a cluster, or give one other labels. One that left comes back with its objects."""
        server = self.servers[name] = self.servers.get(name) or FakeServer()
        known = self._reads.members.get(name)
        self._reads.members[name] = Member(known.endpoint if known else Endpoint(server, name), dict(labels))
        self._reads.changed()

    def leave(self, name: str) -> None:
        del self._reads.members[name]
        self._reads.changed()

"""What the library refuses. What a server refuses is a `kube.status.ApiError`."""

import logging
from collections.abc import Hashable, Sequence

from kubebraid.kube.refs import Ref
from kubebraid.kube.status import Forbidden

log = logging.getLogger("kubebraid")


class WrongCluster(ValueError):
    """A ref or an object of one cluster was given to the client of another."""


class Incomplete(ValueError):
    """The object lacks content that it has in its cluster, so reading or writing that would mislead."""


class UnknownCluster(LookupError):
    """The fleet has no cluster of that name."""


class UnknownResource(LookupError):
    """The server has no such resource. Unlike `NotFound`, this says nothing about any object."""


class KeyCollision(LookupError):
    """Several live objects have the key that was looked up. `refs` names them."""

    def __init__(self, key: Hashable, refs: Sequence[Ref]) -> None:
        super().__init__(f"the key {key!r} belongs to {len(refs)} objects: {', '.join(map(str, refs))}")
        self.key = key
        self.refs = refs


class HubRefusedWrite(Forbidden):
    """A write was sent to a hub, which answered 403."""


class LeadershipLost(Exception):
    """The Lease was taken by another candidate or could not be renewed in time."""

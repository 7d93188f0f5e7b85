"""What a custom syncer implements, and what it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from kubebraid import Informer, Object, Ref
from kubebraid.controllers.sync.marks import Json, super_ref
from kubebraid.controllers.sync.sides import Side

BY_OWNER = "owner"


class Refused(Exception):
    """The object cannot be synced as it is. Its tenant sees the message in an Event. It is retried."""

    def __init__(self, message: str, reason: str = "SyncRefused") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Link:
    """One tenant and the super cluster."""

    tenant: Side
    super: Side
    _owned: Mapping[str, Informer[Any]]

    def super_ref(self, source: Ref) -> Ref:
        """Where the copy of one of the tenant's objects belongs."""
        return super_ref(self.super.name, source)

    async def owned(self, copy: Object[Any], resource: str) -> list[Object[Json]]:
        """The objects of one of the syncer's `owns` that name `copy` as an owner, as far as a cache knows."""
        informer = self._owned[resource]
        return [await informer.fetch(each.ref) for each in informer.by_index(BY_OWNER, copy.uid)]


class Syncer:
    """How one resource is synced. As it stands, this class is how all are by default.

    Hooks run after each change and on each patrol, so they must write only what is wrong. No hook decides a
    copy's name, namespace, owners, finalizers or marks.
    """

    # Spelled as for kubectl.
    resource: ClassVar[str] = ""
    # Resources in the super cluster. A change to an object that a copy owns runs the hooks too.
    owns: ClassVar[Sequence[str]] = ()

    async def down(self, link: Link, source: Object[Json], draft: Json) -> Json | None:
        """What the copy should hold. `draft` is the source's content, with the metadata that may pass.

        None makes no copy, and leaves an existing one as it is.
        """
        return draft

    async def up(self, link: Link, source: Object[Json], copy: Object[Json]) -> Json | None:
        """The status that the tenant should see. None leaves it as it is."""
        status = copy.get("status")
        return status if isinstance(status, dict) else {}

    async def patrol(self, link: Link) -> None:
        """Clean up whatever else the other hooks made. Runs for each tenant, at first and on each patrol."""

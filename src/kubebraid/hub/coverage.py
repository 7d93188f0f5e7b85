"""How much of the fleet an answer stands for."""

import time
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from kubebraid.hub.member import Member
from kubebraid.hub.mirror import ALL_NAMESPACES
from kubebraid.kube.resources import Resource

# For this long after it was added, a member that has not answered yet is worth waiting for. Any longer, and
# one black hole would slow every request.
CONNECT_GRACE = 2.0
_NAMED_IN_FULL = 3
_NAMED = 100


class State(StrEnum):
    SYNCED = "Synced"
    SYNCING = "Syncing"
    STALE = "Stale"
    FAILED = "Failed"


class Standing(NamedTuple):
    """How one resource of one member is mirrored. The message of a synced one says what is left out."""

    state: State
    message: str = ""
    imminent: bool = False  # about to improve


_SYNCED = Standing(State.SYNCED)


def in_grace(member: Member) -> bool:
    return not member.problem and time.monotonic() < member.started_at + CONNECT_GRACE


def standing(member: Member, resource: Resource, namespace: str = "") -> Standing | None:
    """None if the member has no such resource."""
    mirror = member.mirrors.get(resource.id)
    if mirror and not mirror.followers:
        return Standing(State.SYNCED, "in no namespace, as the config's two lists have none in common")
    if mirror and (covered := mirror.covered):
        if ALL_NAMESPACES in covered or namespace in covered:
            left_out = ""
        else:
            left_out = f"only in {', '.join(covered)}" + (f" ({mirror.error})" if mirror.error else "")
            if namespace or mirror.syncing:
                return _unsynced(member, f"mirrored {left_out}", mirror.syncing)
        if mirror.stale:
            return Standing(State.STALE, member.problem or mirror.error or "reconnecting", in_grace(member))
        return Standing(State.SYNCED, left_out) if left_out else _SYNCED
    if mirror:
        return _unsynced(member, mirror.error, mirror.syncing)
    if not member.discovered:
        return _unsynced(member, "", True)
    if offered := member.offers.get(resource.id):
        return _unsynced(
            member, "its kind or scope differs from the other clusters'", same_shape(offered, resource)
        )
    if resource.group in member.failed_groups:
        return Standing(State.FAILED, f"its discovery of {resource.group} fails")
    if versions := [other.version for other in member.resources if other.name == resource.name]:
        return Standing(State.FAILED, f"serves {resource.name} only as {', '.join(versions)}")
    return None


def same_shape(one: Resource, other: Resource) -> bool:
    return (one.kind, one.namespaced) == (other.kind, other.namespaced)


def _unsynced(member: Member, error: str, syncing: bool) -> Standing:
    if member.problem or not syncing:
        return Standing(State.FAILED, member.problem or error)
    if member.connecting:
        return Standing(State.SYNCING, "connecting", in_grace(member))
    return Standing(State.SYNCING, "first sync under way", True)


class Coverage:
    """The standings of the members that a request asks about."""

    def __init__(self, members: Iterable[Member], resource: Resource, namespace: str) -> None:
        self.served = 0
        self.missing: dict[str, str] = {}
        self.stale: dict[str, str] = {}
        self.partial: dict[str, str] = {}
        imminent = syncing = False
        for member in members:
            if (found := standing(member, resource, namespace)) is None:
                continue
            imminent |= found.imminent
            syncing |= found.state is State.SYNCING
            if found.state in (State.SYNCING, State.FAILED):
                self.missing[member.name] = found.message
                continue
            self.served += 1
            if found.message:
                (self.stale if found.state is State.STALE else self.partial)[member.name] = found.message
        self.worth_waiting = imminent or (syncing and not self.served)

    def warnings(self) -> list[str]:
        groups = {"missing": self.missing, "stale": self.stale, "partly mirrored": self.partial}
        return [f"{what} clusters: {describe(members)}" for what, members in groups.items() if members]


def describe(members: dict[str, str]) -> str:
    """Members and their troubles, short enough for a header."""
    if len(members) <= _NAMED_IN_FULL:
        return "; ".join(f"{name} ({message[:300]})" for name, message in sorted(members.items()))
    more = f" and {len(members) - _NAMED} more" if len(members) > _NAMED else ""
    return f"{', '.join(sorted(members)[:_NAMED])}{more} (`kubebraid status` says why)"

"""Members as Kubernetes objects, for `kubectl get members`."""

import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from kubebraid.hub.coverage import State, standing
from kubebraid.hub.documents import Observation, label_term
from kubebraid.hub.member import Member


def member_key(name: str) -> str:
    """Each is filed under its own cluster, so selecting clusters selects their members too."""
    return f"{name}//{name}"


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Reporter:
    """Describes one member, remembering when each of its conditions last changed."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._transitions: dict[str, tuple[bool, str]] = {}

    def observe(self, arranged: bool) -> Observation:
        """`arranged` says that the member has all the mirrors that it should."""
        member, record = self._member, self._member.record
        resources = [
            {"name": resource.name, "version": resource.version, "state": found.state}
            | ({"message": found.message} if found.message else {})
            for resource in (mirror.target.journal.resource for mirror in member.mirrors.values())
            if (found := standing(member, resource))
        ]
        status: dict[str, Any] = {"conditions": [self._ready(), self._synced(resources, arranged)]}
        if version := record.version.get("gitVersion"):
            status["kubernetesVersion"] = version
        if member.discovered and arranged:
            status["resources"] = resources
        if record.left_at:
            status["leftAt"] = _timestamp(record.left_at)
        metadata = {"uid": record.uid, "creationTimestamp": _timestamp(record.joined_at)}
        document = {
            "metadata": metadata | ({"labels": record.labels} if record.labels else {}),
            "spec": {"context": record.context, "server": record.server},
            "status": status,
        }
        terms = [label_term(key, value) for key, value in record.labels.items()]
        return Observation(member_key(member.name), msgspec.json.encode(document), record.uid, terms=terms)

    def _ready(self) -> dict[str, str]:
        member = self._member
        if member.api:
            return self._condition("Ready", True, "Connected")
        if member.record.left_at:
            hint = f"left the kubeconfig; `kubebraid forget {member.name}` removes it now"
            return self._condition("Ready", False, "Left", hint)
        return self._condition(
            "Ready", False, "Unreachable" if member.problem else "Connecting", member.problem
        )

    def _synced(self, resources: list[dict[str, str]], arranged: bool) -> dict[str, str]:
        member = self._member
        if not (member.discovered and arranged):
            return self._condition("Synced", False, State.FAILED if member.problem else State.SYNCING)
        for state in State.SYNCING, State.FAILED, State.STALE:
            if affected := [resource for resource in resources if resource["state"] == state]:
                first, others = affected[0], f" and {len(affected) - 1} more" if affected[1:] else ""
                why = first.get("message", state.lower())
                return self._condition("Synced", False, state, f"{first['name']}{others}: {why}")
        return self._condition("Synced", True, State.SYNCED)

    def _condition(self, kind: str, holds: bool, reason: str, message: str = "") -> dict[str, str]:
        if kind not in self._transitions or self._transitions[kind][0] != holds:
            self._transitions[kind] = holds, _timestamp(time.time())
        return {
            "type": kind,
            "status": str(holds),
            "lastTransitionTime": self._transitions[kind][1],
            "reason": reason,
            "message": message,
        }

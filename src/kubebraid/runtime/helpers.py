"""What most reconcilers do: finalizers, owners, conditions and Events."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from kubebraid.client.errors import Unreachable
from kubebraid.kube.resources import spelling_of
from kubebraid.kube.status import AlreadyExists, ApiError, NotFound
from kubebraid.runtime.client import Client
from kubebraid.runtime.errors import UnknownResource, WrongCluster, log
from kubebraid.runtime.objects import Json, Object

_MAX_EVENT_MESSAGE = 1024
_MAX_EVENT_PREFIX = 200


async def add_finalizer(client: Client, held: Object[Any], finalizer: str) -> Object[Any]:
    """The object with `finalizer`, written only if it lacks it. `Conflict` if `held` is out of date."""
    finalizers = await _finalizers(client, held)
    return held if finalizer in finalizers else await _set_finalizers(client, held, [*finalizers, finalizer])


async def remove_finalizer(client: Client, held: Object[Any], finalizer: str) -> None:
    """Remove `finalizer` and no other, unless the object is gone. `Conflict` if `held` is out of date."""
    with suppress(NotFound):
        if finalizer in (finalizers := await _finalizers(client, held)):
            await _set_finalizers(client, held, [each for each in finalizers if each != finalizer])


async def _finalizers(client: Client, held: Object[Any]) -> Sequence[str]:
    """A transform may have dropped some, and writing back the rest would erase them."""
    if held._shared.transformed:
        held = await client.get(spelling_of(held.resource), held.ref, live=True)
    return held.finalizers


async def _set_finalizers(client: Client, held: Object[Any], finalizers: Sequence[str]) -> Object[Any]:
    patch = {"metadata": {"resourceVersion": held.resource_version, "finalizers": finalizers}}
    return await client.patch(spelling_of(held.resource), held.ref, patch)


def owner_reference(client: Client, owner: Object[Any]) -> Json:
    """An entry for the `ownerReferences` of an object that `client` writes and `owner` controls."""
    if owner.cluster != client.name:
        raise WrongCluster(f"{client.name} would collect as garbage whatever is owned by {owner.ref}")
    return _reference(owner) | {"controller": True}


def set_condition(
    document: Json, condition: str, status: bool | None, reason: str, message: str = ""
) -> bool:
    """Set one of `status.conditions` in an object's `edit()`, and return whether that changed it.

    None is Unknown. `lastTransitionTime` moves only with the status.
    """
    document["status"] = document.get("status") or {}
    conditions = document["status"]["conditions"] = document["status"].get("conditions") or []
    wanted = {
        "status": "Unknown" if status is None else str(bool(status)),
        "reason": reason,
        "message": message,
    }
    if generation := document["metadata"].get("generation"):
        wanted["observedGeneration"] = generation
    entry = next((each for each in conditions if each.get("type") == condition), None)
    if entry is None:
        conditions.append(entry := {"type": condition})
    if all(entry.get(key, "") == value for key, value in wanted.items()):
        return False
    if entry.get("status") != wanted["status"]:
        entry["lastTransitionTime"] = _now()
    entry.update(wanted)
    return True


async def record_event(
    client: Client, about: Object[Any], reason: str, message: str, *, component: str, warning: bool = False
) -> None:
    """Show an Event on an object. A repeat raises its count. A failure is only logged."""
    if about.cluster != client.name:
        raise WrongCluster(f"an Event about {about.ref} does not belong in {client.name}")
    message, kind, now = message[:_MAX_EVENT_MESSAGE], "Warning" if warning else "Normal", _now()
    digest = hashlib.sha256(repr((about.uid, component, kind, reason, message)).encode()).hexdigest()[:16]
    prefix = "".join(
        c if c.isascii() and c.isalnum() else "-" for c in about.name[:_MAX_EVENT_PREFIX].lower()
    )
    ref = client.ref(about.namespace or "default", f"{prefix.strip('-') or 'object'}.{digest}")
    event = {
        "metadata": {"namespace": ref.namespace, "name": ref.name},
        "involvedObject": _reference(about) | {"namespace": about.namespace},
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        try:
            await client.create("events.v1.", event)
        except AlreadyExists:
            count = (await client.get("events.v1.", ref, live=True)).get("count", 0)
            await client.patch("events.v1.", ref, {"count": count + 1, "lastTimestamp": now})
    except (ApiError, Unreachable, UnknownResource) as error:
        log.warning("cannot record the Event %s about %r: %s", reason, about, error)


def _reference(target: Object[Any]) -> Json:
    resource = target.resource
    return {"apiVersion": resource.api_version, "kind": resource.kind, "name": target.name, "uid": target.uid}


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

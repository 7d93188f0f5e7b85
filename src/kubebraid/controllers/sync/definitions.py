"""Reading CRDs: what a tenant gets of one, and in which version its objects are synced."""

import ipaddress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from kubebraid import Object
from kubebraid.controllers.sync.marks import Json, is_public
from kubebraid.kube.resources import Resource, version_priority

_CLUSTER_LOCAL = (".svc", ".local", ".localhost")


class Kind(NamedTuple):
    """A resource as one tenant has it, and as the super cluster does, unless its CRD is gone there."""

    above: Resource
    below: Resource | None
    # A kind that was withdrawn gets no new content, but its copies still go with their sources.
    open: bool = True


def resource_of(spec: Json, version: str = "") -> Resource | None:
    """The CRD's `version` if it is served, else the stored one, else the best. None if none is served."""
    served = [each for each in spec["versions"] if each["served"]]
    if not served:
        return None
    best = min(served, key=lambda v: (v["name"] != version, not v["storage"], version_priority(v["name"])))
    names = spec["names"]
    return Resource(
        spec["group"], best["name"], names["plural"], names["kind"], spec["scope"] == "Namespaced",
        names.get("singular", ""), tuple(names.get("shortNames", ())),
        subresources=tuple(best.get("subresources") or ()),
    )  # fmt: skip


def kind_of(installed: Object[Any], original: Object[Any] | None) -> Kind | None:
    """How the objects of a tenant's copy of a CRD are synced, if they are."""
    if not is_established(installed) or not (above := resource_of(installed["spec"])):
        return None
    # A tenant that runs its own API server can give a public CRD's name to any resource.
    if above.name != installed.name or above.built_in:
        return None
    if original is None:
        return Kind(above, None, open=False)
    below = resource_of(original["spec"], above.version)
    if not below or below.namespaced != above.namespaced:
        return Kind(above, None, open=False)
    return Kind(above, below, open=is_public(original) and below.version == above.version)


def is_established(crd: Object[Any]) -> bool:
    conditions = crd.get("status", {}).get("conditions") or ()
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)


def published(original: Object[Any]) -> Json:
    """The spec that tenants get."""
    spec: Json = original["spec"]
    if not _converts(spec) or _reachable(spec["conversion"].get("webhook", {}).get("clientConfig", {})):
        return spec
    kept = resource_of(spec)
    versions = [v for v in spec["versions"] if (v["name"] == kept.version if kept else v["storage"])]
    return spec | {"conversion": {"strategy": "None"}, "versions": [v | {"storage": True} for v in versions]}


def upgraded(installed: Object[Any], wanted: Json) -> Json | None:
    """The spec that takes a tenant's CRD to `wanted`. None if its objects could not come along."""
    spec = installed["spec"]
    storage = {each["name"] for each in spec["versions"] if each["storage"]}
    stored = storage | set(installed.get("status", {}).get("storedVersions") or ())
    dropped = stored - {each["name"] for each in wanted["versions"]}
    if (spec["scope"], spec["names"]["kind"]) != (wanted["scope"], wanted["names"]["kind"]):
        return None
    if dropped and (dropped & storage or _converts(spec) or _converts(wanted)):
        return None
    # Objects may still be stored in these, which differ from the others in nothing but their name.
    retired = [each | {"served": False} for each in spec["versions"] if each["name"] in dropped]
    return wanted | {"versions": wanted["versions"] + retired}


def _converts(spec: Json) -> bool:
    return bool(spec.get("conversion", {}).get("strategy") == "Webhook")


def _reachable(client_config: Json) -> bool:
    """Whether a webhook's address means the same from another cluster. A Service's never does."""
    host = (urlsplit(client_config.get("url", "")).hostname or "").rstrip(".")
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_CLUSTER_LOCAL)

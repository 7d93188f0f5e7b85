"""Which kinds are synced, and what of an object may enter the super cluster."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from kubebraid import Client, Object, UnknownResource
from kubebraid.controllers.sync.marks import SKIP, Json
from kubebraid.controllers.sync.sides import log
from kubebraid.controllers.sync.syncer import Refused, Syncer
from kubebraid.kube.resources import Resource, is_glob

# Stands for every published kind, and those of custom syncers.
DEFAULT = "default"
# These only hold data. Other built-in kinds give their author power over nodes, traffic, volumes or access.
INERT = ("configmaps", "secrets")

_OWN_RESOURCES = ("namespaces", "customresourcedefinitions.apiextensions.k8s.io")
_SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")
# The super cluster would fill the first with a token of its own, and might accept the second as one.
_TOKEN_TYPES = ("kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token")
_RESERVED_DOMAINS = (".tenancy.x-k8s.io", ".kubebraid.io")
# It repeats the whole object, with all the metadata that was held back.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


class SyncError(Exception):
    """What was asked for cannot be done. The message says why."""


class Policy:
    """No setting and no hook lets a tenant set a copy's marks, owners or finalizers."""

    def __init__(self, resources: Sequence[str], metadata: Sequence[str], syncers: Sequence[Syncer]) -> None:
        named = [each.resource for each in syncers]
        for syncer in syncers:
            if not syncer.resource or is_glob(syncer.resource):
                raise SyncError(f"{type(syncer).__name__}.resource must name one resource")
            if named.count(syncer.resource) > 1:
                raise SyncError(f"there are two syncers for {syncer.resource}")
        self._everything = DEFAULT in resources
        self._spellings = [each for each in resources if each != DEFAULT] + named * self._everything
        self._metadata = metadata
        self._syncers = syncers

    def selects(self, published: Resource) -> bool:
        return self._everything or any(map(published.answers_to, self._spellings))

    def syncer(self, resource: Resource) -> Syncer:
        return next((each for each in self._syncers if resource.answers_to(each.resource)), _PLAIN)

    async def built_in(self, cluster: Client) -> set[Resource]:
        """The built-in resources that are to be synced. No glob selects one."""
        found = set()
        for spelling in (each for each in self._spellings if not is_glob(each)):
            try:
                found.add(await cluster.resource(spelling))
            except UnknownResource as error:
                log.warning("%s; it is synced once a public CRD defines it", error)
        for resource in (found := {each for each in found if each.built_in}):
            if resource.name in _OWN_RESOURCES or not resource.watchable:
                raise SyncError(f"{resource.name} cannot be synced")
            if resource.name not in INERT and self.syncer(resource) is _PLAIN:
                raise SyncError(
                    f"syncing {resource.name} as they are would give tenants power over the super cluster: "
                    f"built-in kinds other than {' and '.join(INERT)} need a custom syncer that vets them"
                )
        return found

    def draft(self, source: Object[Any]) -> Json | None:
        """What of `source` may go down. None if it is the tenant's own business."""
        labels, resource = source.labels, source.resource
        if labels.get(SKIP) == "true" or (resource.built_in and source.namespace in _SYSTEM_NAMESPACES):
            return None
        if (resource.name, source.name) == ("configmaps", "kube-root-ca.crt"):
            return None

        def passing(values: Mapping[str, str]) -> Json:
            return {key: value for key, value in values.items() if self._passes(key, bool(source.namespace))}

        metadata = {"labels": passing(labels), "annotations": passing(source.annotations)}
        return _content(source.edit()) | {"metadata": metadata}

    def _passes(self, key: str, namespaced: bool) -> bool:
        # A key with a prefix is an order to some controller. Outside a namespace, any label may be one.
        return (namespaced and "/" not in key) or any(fnmatchcase(key, glob) for glob in self._metadata)


def vetted(resource: Resource, draft: Json) -> Json:
    """`draft`, after any hook, without what must never reach the super cluster."""
    if resource.name == "secrets" and draft.get("type") in _TOKEN_TYPES:
        raise Refused(f"Secrets of the type {draft['type']} are not synced")
    metadata = {
        part: {
            key: value
            for key, value in (draft.get("metadata", {}).get(part) or {}).items()
            if key != _LAST_APPLIED and not f".{key.rpartition('/')[0]}".endswith(_RESERVED_DOMAINS)
        }
        for part in ("labels", "annotations")
    }
    return _content(draft) | {"metadata": metadata}


def _content(document: Json) -> Json:
    return {key: value for key, value in document.items() if key not in _NOT_CONTENT}


_PLAIN = Syncer()

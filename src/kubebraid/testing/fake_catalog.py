"""The resources of a fake cluster: the common built-in ones, and those that its CRDs define."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from kubebraid.kube.fields import Field, selectable_fields
from kubebraid.kube.resources import Resource, version_priority
from kubebraid.kube.status import Invalid
from kubebraid.kube.writes import Rules

VERBS = ("create", "delete", "get", "list", "patch", "update", "watch")
CRDS = "customresourcedefinitions.apiextensions.k8s.io"

# After the names: namespaced or cluster-scoped, with a status subresource, with a generation.
_BUILT_IN = """
v1 Namespace namespaces ns cluster status
v1 Node nodes no cluster status
v1 PersistentVolume persistentvolumes pv cluster status
v1 ConfigMap configmaps cm namespaced
v1 Secret secrets - namespaced
v1 ServiceAccount serviceaccounts sa namespaced
v1 Event events ev namespaced
v1 Service services svc namespaced status
v1 PersistentVolumeClaim persistentvolumeclaims pvc namespaced status
v1 Pod pods po namespaced status generation
apps/v1 Deployment deployments deploy namespaced status generation
apps/v1 ReplicaSet replicasets rs namespaced status generation
apps/v1 StatefulSet statefulsets sts namespaced status generation
apps/v1 DaemonSet daemonsets ds namespaced status generation
batch/v1 Job jobs - namespaced status generation
batch/v1 CronJob cronjobs cj namespaced status generation
networking.k8s.io/v1 Ingress ingresses ing namespaced status generation
networking.k8s.io/v1 NetworkPolicy networkpolicies netpol namespaced generation
discovery.k8s.io/v1 EndpointSlice endpointslices - namespaced generation
coordination.k8s.io/v1 Lease leases - namespaced
rbac.authorization.k8s.io/v1 Role roles - namespaced
rbac.authorization.k8s.io/v1 RoleBinding rolebindings - namespaced
rbac.authorization.k8s.io/v1 ClusterRole clusterroles - cluster
rbac.authorization.k8s.io/v1 ClusterRoleBinding clusterrolebindings - cluster
storage.k8s.io/v1 StorageClass storageclasses sc cluster
apiextensions.k8s.io/v1 CustomResourceDefinition customresourcedefinitions crd cluster status generation
"""

# Built-in lists that merge by key, known by how their path ends.
_MERGE_KEYS = {
    "containers": "name", "initContainers": "name", "volumes": "name", "env": "name",
    "imagePullSecrets": "name", "volumeMounts": "mountPath", "conditions": "type",
    "containers.ports": "containerPort", "spec.ports": "port",
}  # fmt: skip


class Served(NamedTuple):
    rules: Rules
    fields: Mapping[str, Field]


def built_in() -> list[Served]:
    served = []
    for line in _BUILT_IN.strip().splitlines():
        api_version, kind, plural, short, *traits = line.split()
        group, _, version = api_version.rpartition("/")
        resource = Resource(
            group, version, plural, kind, "namespaced" in traits, kind.lower(), (short,) * (short != "-"),
            verbs=VERBS, subresources=("status",) * ("status" in traits),
        )  # fmt: skip
        rules = Rules(resource, _built_in_lists, custom=False, has_generation="generation" in traits)
        served.append(Served(rules, selectable_fields(resource)))
    return served


def _built_in_lists(path: tuple[str, ...]) -> tuple[str, ...] | None:
    key = _MERGE_KEYS.get(path[-1]) or _MERGE_KEYS.get(".".join(path[-2:]))
    return (key,) if key else None


class _Names(msgspec.Struct, rename="camel"):
    plural: str
    kind: str
    singular: str = ""
    short_names: tuple[str, ...] = ()


class _Version(msgspec.Struct, rename="camel"):
    name: str
    served: bool
    schema: dict[str, Any] = {}
    subresources: dict[str, Any] = {}
    selectable_fields: tuple[dict[str, str], ...] = ()

    def list_keys(self, path: tuple[str, ...]) -> tuple[str, ...] | None:
        node = self.schema.get("openAPIV3Schema", {})
        for name in path:
            node = node.get("items", node)
            node = node.get("properties", {}).get(name, node.get("additionalProperties"))
            if not isinstance(node, dict):
                return None
        merged = node.get("x-kubernetes-list-type") in ("map", "set")
        return tuple(node.get("x-kubernetes-list-map-keys", ())) if merged else None


class _Definition(msgspec.Struct):
    group: str
    names: _Names
    scope: str
    versions: tuple[_Version, ...]


def defined_by(crd: dict[str, Any]) -> list[Served]:
    try:
        spec = msgspec.convert(crd.get("spec"), _Definition)
    except msgspec.ValidationError as error:
        raise Invalid(f"the CustomResourceDefinition's spec is invalid: {error}") from None
    names, served = spec.names, []
    if crd["metadata"]["name"] != f"{names.plural}.{spec.group}":
        raise Invalid(f"the CustomResourceDefinition must be named {names.plural}.{spec.group}")
    for version in sorted(spec.versions, key=lambda each: version_priority(each.name)):
        resource = Resource(
            spec.group, version.name, names.plural, names.kind, spec.scope == "Namespaced",
            names.singular or names.kind.lower(), names.short_names,
            verbs=VERBS, subresources=("status",) * ("status" in version.subresources),
        )  # fmt: skip
        paths = [each["jsonPath"] for each in version.selectable_fields]
        if version.served:
            served.append(Served(Rules(resource, version.list_keys), selectable_fields(resource, paths)))
    return served


def discovery(resources: Iterable[Resource]) -> dict[str, Any]:
    """The aggregated discovery document."""
    groups: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for each in resources:
        entry = {
            "resource": each.plural,
            "responseKind": {"kind": each.kind},
            "scope": "Namespaced" if each.namespaced else "Cluster",
            "singularResource": each.singular,
            "shortNames": each.short_names,
            "verbs": each.verbs,
            "subresources": [{"subresource": name} for name in each.subresources],
        }
        groups.setdefault(each.group, {}).setdefault(each.version, []).append(entry)
    items = [
        {
            "metadata": {"name": group},
            "versions": [{"version": v, "resources": r} for v, r in versions.items()],
        }
        for group, versions in groups.items()
    ]
    return {"kind": "APIGroupDiscoveryList", "items": items}

"""Where a tenant's object goes in the super cluster, and how a copy proves whose it is."""

import base64
import hashlib
import re
from functools import lru_cache
from typing import Any, NamedTuple

from kubebraid import Object, Ref
from kubebraid.kube.selectors import MAX_LABEL_LENGTH

Json = dict[str, Any]

CRDS = "customresourcedefinitions.v1.apiextensions.k8s.io"
NAMESPACES = "namespaces.v1."
# Every cluster has this namespace for life, so its UID tells clusters apart where their names do not.
ANCHOR = "kube-system"

# On a super cluster's CRD, and on a tenant's copy of it.
PUBLIC = "tenancy.x-k8s.io/super.public"
PUBLISHED_BY = "kubebraid.io/published-by"
# On a tenant's objects, and on its anchor.
FINALIZER = "kubebraid.io/sync"
SKIP = "kubebraid.io/skip"
RELEASED = "kubebraid.io/released"
# On copies. The first is a label, which only narrows watches and proves nothing.
TENANT = "kubebraid.io/tenant"
CLUSTER = "tenancy.x-k8s.io/cluster"
NAMESPACE = "tenancy.x-k8s.io/namespace"
UID = "tenancy.x-k8s.io/uid"
CLUSTER_UID = "kubebraid.io/tenant-uid"
SOURCE = "kubebraid.io/source"
FIELDS = "kubebraid.io/fields"

# 80 bits: a tenant picks its own names, and must not find one that lands on another's.
_DIGEST_BYTES = 10
_UNREADABLE = re.compile(r"[^a-z0-9]+")


@lru_cache(maxsize=4096)
def super_name(tenant: str, name: str) -> str:
    """The super cluster's name for a tenant's namespace or cluster-scoped object: always a DNS label."""
    digest = hashlib.sha256(f"{len(tenant)}:{tenant}{name}".encode()).digest()[:_DIGEST_BYTES]
    suffix = base64.b32encode(digest).decode().lower()
    room = MAX_LABEL_LENGTH - len(suffix) - 1
    # A long tenant name leaves the other at least half of the room.
    readable = f"{tenant[: max(room // 2, room - len(name) - 1)]}-{name}"
    return f"{_UNREADABLE.sub('-', readable.lower())[:room].strip('-')}-{suffix}".lstrip("-")


def super_ref(cluster: str, source: Ref) -> Ref:
    """Where in the super cluster `cluster` the copy of `source` belongs."""
    if source.namespace:
        return Ref(cluster, super_name(source.cluster, source.namespace), source.name)
    return Ref(cluster, "", super_name(source.cluster, source.name))


class Origin(NamedTuple):
    """The tenant's object that a copy was made from."""

    ref: Ref
    uid: str
    cluster_uid: str

    def mark(self, resource: str, metadata: Json) -> Json:
        """`metadata` with the marks from which `origin_of` gives this back."""
        marks = {
            CLUSTER: self.ref.cluster,
            NAMESPACE: self.ref.namespace or (self.ref.name if resource == "namespaces" else ""),
            UID: self.uid,
            CLUSTER_UID: self.cluster_uid,
            SOURCE: f"{resource}/{self.ref.name}",
        }
        return {
            "labels": metadata.get("labels", {}) | {TENANT: self.ref.cluster},
            "annotations": metadata.get("annotations", {}) | marks,
        }


def origin_of(copy: Object[Any]) -> Origin | None:
    """None for the super cluster's own objects.

    Operators often hand an object's annotations on to what they make for it. So marks count only on the
    resource that they name, at the one place that they map to.
    """
    marks = copy.annotations
    resource, _, name = marks.get(SOURCE, "").partition("/")
    ref = Ref(marks.get(CLUSTER, ""), marks.get(NAMESPACE, "") if copy.namespace else "", name)
    if resource != copy.resource.name or super_ref(copy.cluster, ref) != copy.ref:
        return None
    return Origin(ref, marks.get(UID, ""), marks.get(CLUSTER_UID, ""))


def is_public(crd: Object[Any]) -> bool:
    return not crd.deleting and "true" in (crd.labels.get(PUBLIC), crd.annotations.get(PUBLIC))

"""What a hub adds to the Kubernetes API, and its clients read back."""

from enum import StrEnum

from kubebraid.kube.resources import Resource

# As an annotation, names an object's cluster in the fleet view. As a label key, selects clusters by name.
CLUSTER = "kubebraid.io/cluster"
# Label keys with this prefix select clusters by their own labels.
CLUSTER_LABEL_PREFIX = "cluster.kubebraid.io/"
# On a DELETED event whose object may still exist; the value is a `Removal`.
REMOVED = "kubebraid.io/removed"
# On a Secret whose values were blanked.
REDACTED = "kubebraid.io/redacted"

# Names the hub on each of its responses, so that it can recognise itself behind any address.
HUB_HEADER = "Kubebraid-Hub"
# Set to "true" on a get or list in a cluster's view, makes the member answer it.
LIVE_HEADER = "Kubebraid-Live"
# Marks the cluster entries of a kubeconfig that a hub wrote.
HUB_EXTENSION = "kubebraid.io/hub"

MEMBERS = Resource(
    "kubebraid.io", "v1alpha1", "members", "Member", namespaced=False, singular="member",
    verbs=("get", "list", "watch"),
)  # fmt: skip


class Removal(StrEnum):
    """Why a hub reports an object as DELETED without knowing that it was."""

    CLUSTER_LEFT = "cluster-left"
    UNMIRRORED = "unmirrored"  # it is outside what the hub mirrors now
    UNSELECTED = "unselected"  # it no longer matches the watch's selector

"""Puts sample objects of every kind that has a table of its own into a cluster.

They are harmless in a shared one: none is a default, matches a request, or has an address off loopback.
"""

import time

from kubebraid.kube.resources import Resource
from kubebraid.kube.status import NotFound
from tests.printers.corpus import cluster_wide, custom, namespaced, pods

# Every sample has this label, with the namespace as its value.
LABEL = "sample-of"

# Seconds that an API server gets to start serving a new CRD.
CRD_TIMEOUT = 30


def samples(namespace):
    """The samples in an order that they can be created in. Cluster-scoped names start with `namespace`."""
    return [
        *pods.samples(),
        *namespaced.samples(namespace),
        *cluster_wide.samples(namespace),
        *custom.samples(namespace),
    ]


def create_samples(cluster, namespace):
    """Creates the samples, with their statuses, in a namespace that exists. Returns their resources."""
    resources = {}
    for sample in samples(namespace):
        if sample.resource not in resources:
            resources[sample.resource] = discover(cluster, sample.resource)
        resource = resources[sample.resource]
        body = sample.manifest(resource)
        body["metadata"]["labels"] = {**body["metadata"].get("labels", {}), LABEL: namespace}
        cluster.request("POST", resource.path(namespace), body)
        path = resource.path(namespace, sample.name)
        if "status" in body and "status" in resource.subresources:
            cluster.request("PATCH", f"{path}/status", {"status": body["status"]})
        if sample.approval:
            cluster.request("PATCH", f"{path}/approval", {"status": {"conditions": sample.approval}})
        if "finalizers" in body["metadata"]:
            cluster.request("DELETE", path)
    return list(resources.values())


def discover(cluster, resource_id):
    """The resource with an id such as `apps/v1/deployments`, once the cluster serves it."""
    deadline = time.monotonic() + CRD_TIMEOUT
    api_version = resource_id.rpartition("/")[0]
    while time.monotonic() < deadline:
        try:
            for resource in served(cluster, api_version):
                if resource.id == resource_id:
                    return resource
        except NotFound:
            pass
        time.sleep(0.02)
    raise TimeoutError(f"{cluster.name} does not serve {resource_id}")


def served(cluster, api_version):
    group, _, version = api_version.rpartition("/")
    entries = cluster.request("GET", f"/{'apis' if group else 'api'}/{api_version}")["resources"]
    names = [entry["name"].partition("/") for entry in entries]
    return [
        Resource(
            group,
            version,
            entry["name"],
            entry["kind"],
            entry["namespaced"],
            verbs=tuple(entry["verbs"]),
            subresources=tuple(sub for plural, _, sub in names if sub and plural == entry["name"]),
        )
        for entry in entries
        if "/" not in entry["name"]
    ]

"""Small objects for tests to put in real clusters."""

from kubebraid.kube.status import NotFound
from tests.hubs import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def pods(namespace):
    return f"/api/v1/namespaces/{namespace}/pods"


def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def add_pod(cluster, namespace, name, node="", **labels):
    spec = {
        "containers": [{"name": "app", "image": "app:1"}],
        "terminationGracePeriodSeconds": 0,
        "nodeName": node,
    }
    return cluster.request(
        "POST", pods(namespace), {"metadata": {"name": name, "labels": labels}, "spec": spec}
    )


def add_map(cluster, namespace, name, data=None, **labels):
    return cluster.request(
        "POST", maps(namespace), {"metadata": {"name": name, "labels": labels}, "data": data}
    )


def relabel(cluster, path, **labels):
    return cluster.request("PATCH", path, {"metadata": {"labels": labels}})


def crd_version(name, storage=True, **more):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {"name": name, "served": True, "storage": storage, "schema": schema, **more}


def add_crd(cluster, group, *versions, scope="Namespaced"):
    """Defines `gadgets.GROUP`, and returns once the cluster serves it."""
    versions = versions or [crd_version("v1")]
    names = {"plural": "gadgets", "kind": "Gadget", "shortNames": ["gd"]}
    spec = {"group": group, "scope": scope, "names": names, "versions": versions}
    cluster.request("POST", CRDS, {"metadata": {"name": f"gadgets.{group}"}, "spec": spec})

    def served():
        try:
            return cluster.request("GET", f"/apis/{group}/{versions[0]['name']}/gadgets")
        except NotFound:
            return False

    eventually(served)


def add_gadget(cluster, api_version, namespace, name, **spec):
    gadget = {"apiVersion": api_version, "kind": "Gadget", "metadata": {"name": name}, "spec": spec}
    return cluster.request("POST", f"/apis/{api_version}/namespaces/{namespace}/gadgets", gadget)

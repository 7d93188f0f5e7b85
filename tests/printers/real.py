"""What a real API server says about the samples, and the samples as the hub stores them."""

import secrets
from functools import cache

import msgspec

from tests.printers.corpus import custom
from tests.samples import create_samples, served


@cache
def sampled(cluster):
    """A namespace with the samples, which tests only read, and every resource that the cluster can watch."""
    namespace = f"samples-{secrets.token_hex(4)}"
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    create_samples(cluster, namespace)
    versions = [
        version["groupVersion"]
        for group in cluster.request("GET", "/apis")["groups"]
        for version in group["versions"]
        if _is_built_in(group["name"]) or group["name"] == custom.group(namespace)
    ]
    resources = [each for version in ["v1", *versions] for each in served(cluster, version) if each.watchable]
    return namespace, resources


def _is_built_in(group):
    return "." not in group or group.endswith(".k8s.io")


def is_custom(resource):
    return resource.plural == "widgets"


def stored(resource, item):
    """The document that printers and fields are given: a built-in object comes without its identity."""
    if not is_custom(resource):
        identity = ("name", "namespace", "resourceVersion", "managedFields")
        metadata = {key: value for key, value in item["metadata"].items() if key not in identity}
        item = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
        item["metadata"] = metadata
    return msgspec.json.encode(item)

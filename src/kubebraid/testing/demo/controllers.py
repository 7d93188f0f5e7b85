"""Just enough of a deployment controller, a scheduler and a kubelet to make the demo's statuses add up."""

import hashlib
import itertools
from urllib.parse import urlencode

import msgspec

from kubebraid.kube.resources import Resource
from kubebraid.testing.cluster import Cluster
from kubebraid.testing.demo.manifests import (
    DEPLOYMENTS,
    NODES,
    PART_OF,
    PODS,
    REPLICA_SETS,
    Object,
    condition,
    is_ready,
    now,
)

# However far a visitor scales a deployment.
MAX_REPLICAS = 10
_HASH = "pod-template-hash"
_SELECTOR = urlencode({"labelSelector": ",".join(map("=".join, PART_OF.items()))})


def demo_objects(cluster: Cluster, resource: Resource) -> list[Object]:
    return list(cluster.request("GET", f"{resource.path()}?{_SELECTOR}")["items"])


def path_of(resource: Resource, target: Object, subresource: str = "") -> str:
    return resource.path(target["metadata"].get("namespace", ""), target["metadata"]["name"], subresource)


def set_status(cluster: Cluster, resource: Resource, target: Object, status: Object) -> None:
    cluster.request("PATCH", path_of(resource, target, "status"), {"status": status})


def pod_status(pod: Object, state: Object, ready: bool, **container_status: object) -> Object:
    """The status of a pod whose containers are all in `state`."""
    before = pod["status"].get("containerStatuses", [{"restartCount": 0}])[0] | container_status
    return {
        "conditions": [
            *(condition(kind, True) for kind in ("PodScheduled", "Initialized")),
            *(condition(kind, ready) for kind in ("ContainersReady", "Ready")),
        ],
        "containerStatuses": [
            before
            | {"name": c["name"], "image": c["image"], "imageID": ""}
            | {"state": state, "ready": ready, "started": "running" in state}
            for c in pod["spec"]["containers"]
        ],
    }


def reconcile(cluster: Cluster) -> bool:
    """Moves every deployment and pod one visible step on. Tells whether there was anything to do."""
    nodes = {node["metadata"]["name"]: node for node in demo_objects(cluster, NODES)}
    replica_sets, pods = demo_objects(cluster, REPLICA_SETS), demo_objects(cluster, PODS)
    steps = [_run_pod(cluster, pod, nodes.get(pod["spec"].get("nodeName"))) for pod in pods]
    usable = [name for name, node in nodes.items() if is_ready(node)]
    for deployment in demo_objects(cluster, DEPLOYMENTS):
        owned = [(owner, _owned_by(owner, pods)) for owner in _owned_by(deployment, replica_sets)]
        steps.append(_roll_out(cluster, deployment, owned, usable))
    return any(steps)


def _run_pod(cluster: Cluster, pod: Object, node: Object | None) -> bool:
    if node is None:
        return False
    node_ready = is_ready(node)
    if "containerStatuses" not in pod["status"]:
        status = pod_status(pod, {"waiting": {"reason": "ContainerCreating"}}, ready=False)
        status |= {"startTime": now(), "hostIP": node["status"]["addresses"][0]["address"]}
    elif pod["status"]["phase"] == "Pending":
        status = pod_status(pod, {"running": {"startedAt": now()}}, node_ready)
        high, low = hashlib.sha256(pod["metadata"]["uid"].encode()).digest()[:2]
        status |= {"phase": "Running", "podIP": f"127.244.{high}.{low}"}
    elif "running" in (state := pod["status"]["containerStatuses"][0]["state"]):
        if is_ready(pod) == node_ready:
            return False
        status = pod_status(pod, state, node_ready)
    else:
        return False
    set_status(cluster, PODS, pod, status)
    return True


def _roll_out(
    cluster: Cluster, deployment: Object, owned: list[tuple[Object, list[Object]]], nodes: list[str]
) -> bool:
    """Replaces one pod at a time, with one to spare, and keeps one earlier replica set as history."""
    wanted = min(deployment["spec"]["replicas"], MAX_REPLICAS)
    template_hash = _digest(deployment["spec"]["template"], 10)
    owned.sort(key=lambda o: (o[0]["metadata"]["labels"][_HASH] == template_hash, _created(o[0])))
    if not owned or owned[-1][0]["metadata"]["labels"][_HASH] != template_hash:
        _create(cluster, REPLICA_SETS, _replica_set(deployment, template_hash))
        return True
    *earlier, (current, new) = owned
    old = [pod for _, pods in earlier for pod in pods]
    steps = [_report_replica_set(cluster, owner, pods) for owner, pods in owned]
    steps.append(_report_deployment(cluster, deployment, new, old))

    doomed = [(REPLICA_SETS, owner) for owner, pods in earlier[:-1] if not pods]
    doomed += [(PODS, pod) for pod in sorted(new, key=_created)[wanted:]]
    if old and len(old) + sum(pod["status"]["phase"] == "Running" for pod in new) > wanted:
        doomed.append((PODS, old[0]))
    for resource, target in doomed:
        cluster.request("DELETE", f"{path_of(resource, target)}?gracePeriodSeconds=0")

    # Names follow from the template, so clusters on the same version have pods of the same name.
    taken = {pod["metadata"]["name"] for pod in new}
    names = (
        (n, f"{current['metadata']['name']}-{_digest([template_hash, n], 5)}") for n in itertools.count()
    )
    room = max(0, min(wanted, wanted + 1 - len(old)) - len(new)) if nodes else 0
    for number, name in itertools.islice(((n, name) for n, name in names if name not in taken), room):
        node = nodes[(int(template_hash, 16) + number) % len(nodes)]
        spec = current["spec"]["template"]["spec"] | {"nodeName": node}
        _create(cluster, PODS, {"metadata": _child(REPLICA_SETS, current, name), "spec": spec})
    return any([*steps, doomed, room])


def _report_replica_set(cluster: Cluster, replica_set: Object, pods: list[Object]) -> bool:
    if resized := replica_set["spec"]["replicas"] != len(pods):
        patch = {"spec": {"replicas": len(pods)}}
        replica_set = cluster.request("PATCH", path_of(REPLICA_SETS, replica_set), patch)
    return _report(cluster, REPLICA_SETS, replica_set, _counts(replica_set, pods)) or resized


def _report_deployment(cluster: Cluster, deployment: Object, new: list[Object], old: list[Object]) -> bool:
    counts = _counts(deployment, new + old) | {"updatedReplicas": len(new)}
    available = counts["readyReplicas"] >= deployment["spec"]["replicas"]
    reason = "MinimumReplicasAvailable" if available else "MinimumReplicasUnavailable"
    conditions = [condition("Available", available, reason=reason, lastUpdateTime=now())]
    return _report(cluster, DEPLOYMENTS, deployment, counts, conditions=conditions)


def _report(cluster: Cluster, resource: Resource, owner: Object, counts: Object, **rest: object) -> bool:
    if changed := any(owner["status"].get(field, 0) != count for field, count in counts.items()):
        set_status(cluster, resource, owner, counts | rest)
    return changed


def _counts(owner: Object, pods: list[Object]) -> Object:
    ready = sum(map(is_ready, pods))
    return {
        "observedGeneration": owner["metadata"]["generation"],
        "replicas": len(pods),
        "readyReplicas": ready,
        "availableReplicas": ready,
    }


def _replica_set(deployment: Object, template_hash: str) -> Object:
    metadata = _child(DEPLOYMENTS, deployment, f"{deployment['metadata']['name']}-{template_hash}")
    labels = metadata["labels"] = metadata["labels"] | {_HASH: template_hash}
    template = deployment["spec"]["template"] | {"metadata": {"labels": labels}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": metadata, "spec": spec}


def _child(resource: Resource, owner: Object, name: str) -> Object:
    """Metadata for an object made from `owner`'s template."""
    metadata = owner["metadata"]
    reference = {"apiVersion": resource.api_version, "kind": resource.kind, "controller": True}
    return {
        "name": name,
        "namespace": metadata["namespace"],
        "labels": owner["spec"]["template"]["metadata"]["labels"] | PART_OF,
        "ownerReferences": [reference | {"name": metadata["name"], "uid": metadata["uid"]}],
    }


def _create(cluster: Cluster, resource: Resource, manifest: Object) -> None:
    cluster.request("POST", resource.path(manifest["metadata"]["namespace"]), manifest)


def _owned_by(owner: Object, candidates: list[Object]) -> list[Object]:
    uid = owner["metadata"]["uid"]
    return [c for c in candidates if any(r["uid"] == uid for r in c["metadata"].get("ownerReferences", ()))]


def _created(target: Object) -> str:
    return str(target["metadata"]["creationTimestamp"])


def _digest(value: object, length: int) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]

"""What people and bad luck do to the demo's clusters. The controllers deal with the consequences."""

from collections.abc import Callable
from random import Random

from kubebraid.testing.cluster import Cluster
from kubebraid.testing.demo.controllers import demo_objects, pod_status, set_status
from kubebraid.testing.demo.manifests import (
    APPS,
    BACKUPS,
    CRASHING,
    DEPLOYMENTS,
    NODES,
    PODS,
    App,
    Object,
    image,
    is_ready,
    node_conditions,
    now,
)

_HEALTHY = [app for app in APPS if app != CRASHING]
# A failed node recovers at the next chance, so this keeps nodes ready most of the time.
_NODE_FAILURE_CHANCE = 0.3


def release(cluster: Cluster, chance: Random) -> None:
    app = chance.choice(_HEALTHY)
    deployment = cluster.request("GET", DEPLOYMENTS.path(app.namespace, app.name))
    status = deployment["status"]
    settled = status.get("observedGeneration") == deployment["metadata"]["generation"]
    if settled and status.get("updatedReplicas") == status.get("replicas"):
        container = {"name": app.name, "image": image(app, deployment["metadata"]["generation"])}
        _edit(cluster, app, {"template": {"spec": {"containers": [container]}}})


def scale(cluster: Cluster, chance: Random) -> None:
    app = chance.choice(_HEALTHY)
    _edit(cluster, app, {"replicas": app.replicas + chance.randrange(3)})


def crash(cluster: Cluster, chance: Random) -> None:
    """Takes the crashing pod round its loop: Running, Error, CrashLoopBackOff."""
    for pod in demo_objects(cluster, PODS):
        if pod["metadata"]["labels"].get("app") != CRASHING.name or pod["status"]["phase"] != "Running":
            continue
        container = pod["status"]["containerStatuses"][0]
        state = container["state"]
        if "running" in state:
            ended = state["running"] | {"exitCode": 1, "reason": "Error", "finishedAt": now()}
            status = pod_status(pod, {"terminated": ended}, ready=False)
        elif "terminated" in state:
            status = pod_status(
                pod, {"waiting": {"reason": "CrashLoopBackOff"}}, ready=False, lastState=state
            )
        else:
            restarts = container["restartCount"] + 1
            status = pod_status(pod, {"running": {"startedAt": now()}}, ready=False, restartCount=restarts)
        set_status(cluster, PODS, pod, status)


def fail_or_mend_node(cluster: Cluster, chance: Random) -> None:
    nodes = demo_objects(cluster, NODES)
    if failed := [node for node in nodes if not is_ready(node)]:
        set_status(cluster, NODES, failed[0], {"conditions": node_conditions(ready=True)})
    elif nodes and chance.random() < _NODE_FAILURE_CHANCE:
        set_status(cluster, NODES, chance.choice(nodes), {"conditions": node_conditions(ready=False)})


def back_up(cluster: Cluster, chance: Random) -> None:
    app = chance.choice([app for app in APPS if app.backed_up])
    backup = cluster.request("GET", BACKUPS.path(app.namespace, app.name))
    percent = min(100, backup["status"]["percent"] % 100 + chance.randint(20, 45))
    progress = {"phase": "Completed", "lastCompleted": now()} if percent == 100 else {"phase": "Running"}
    set_status(cluster, BACKUPS, backup, progress | {"percent": percent})


def _edit(cluster: Cluster, app: App, spec: Object) -> None:
    path = DEPLOYMENTS.path(app.namespace, app.name)
    cluster.request("PATCH", path, {"spec": spec}, "application/strategic-merge-patch+json")


# With how often each happens, relative to the others.
HAPPENINGS: dict[Callable[[Cluster, Random], None], int] = {
    release: 1,
    scale: 2,
    fail_or_mend_node: 2,
    crash: 3,
    back_up: 6,
}

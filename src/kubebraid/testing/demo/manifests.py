"""The objects of the demo, as their authors would write them."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from kubebraid.kube.resources import Resource

Object = dict[str, Any]

NODES = Resource("", "v1", "nodes", "Node", namespaced=False)
PODS = Resource("", "v1", "pods", "Pod", namespaced=True)
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment", namespaced=True)
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet", namespaced=True)
BACKUPS = Resource("example.com", "v1", "backups", "Backup", namespaced=True)

# Marks the demo's objects, so that it leaves alone those that a visitor adds.
PART_OF = {"app.kubernetes.io/part-of": "demo"}
NODE_COUNT = 3


class App(NamedTuple):
    namespace: str
    name: str
    replicas: int
    port: int
    backed_up: bool = False


CRASHING = App("shop", "recommender", 1, 8080)
APPS = (
    App("shop", "web", 3, 8080),
    App("shop", "cart", 2, 6379, backed_up=True),
    App("shop", "checkout", 2, 8443, backed_up=True),
    CRASHING,
    App("monitoring", "metrics", 1, 9090, backed_up=True),
    App("monitoring", "dashboard", 1, 3000),
)
NAMESPACES = tuple(dict.fromkeys(app.namespace for app in APPS))


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind: str, holds: bool, **details: str) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": now(), **details}


def is_ready(pod_or_node: Object) -> bool:
    conditions = pod_or_node["status"].get("conditions", ())
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def node_conditions(ready: bool) -> list[Object]:
    reason = "KubeletReady" if ready else "KubeletNotReady"
    return [condition("Ready", ready, reason=reason, lastHeartbeatTime=now())]


def node(number: int, api_port: int) -> Object:
    name = f"node-{number}"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node-role.kubernetes.io/worker": "",
        "topology.kubernetes.io/zone": f"zone-{number}",
    }
    return {
        "metadata": {"name": name, "labels": labels | PART_OF},
        "status": {
            "conditions": node_conditions(ready=True),
            "addresses": [{"type": "InternalIP", "address": f"127.0.1.{number}"}],
            # The API server's port is free on this address, so `kubectl logs` cannot reach a real kubelet.
            "daemonEndpoints": {"kubeletEndpoint": {"Port": api_port}},
            "capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"},
            "nodeInfo": {
                "architecture": "amd64",
                "containerRuntimeVersion": "containerd://2.1.4",
                "kernelVersion": "6.12.48",
                "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux",
                "osImage": "Debian GNU/Linux 13 (trixie)",
            },
        },
    }


def image(app: App, minor: int) -> str:
    return f"images.example.com/{app.name}:1.{minor}"


def _metadata(app: App) -> Object:
    return {"name": app.name, "labels": {"app": app.name} | PART_OF}


def deployment(app: App) -> Object:
    container = {
        "name": app.name,
        "image": image(app, 0),
        "ports": [{"name": "main", "containerPort": app.port}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
    }
    return {
        "metadata": _metadata(app),
        "spec": {
            "replicas": app.replicas,
            "selector": {"matchLabels": {"app": app.name}},
            "template": {
                "metadata": {"labels": _metadata(app)["labels"]},
                "spec": {"containers": [container]},
            },
        },
    }


def service(app: App) -> Object:
    ports = [{"port": app.port, "targetPort": "main"}]
    return {"metadata": _metadata(app), "spec": {"selector": {"app": app.name}, "ports": ports}}


def backup(app: App) -> Object:
    return {
        "apiVersion": BACKUPS.api_version,
        "kind": BACKUPS.kind,
        "metadata": _metadata(app),
        "spec": {"source": f"deployment/{app.name}"},
    }


def backup_definition() -> Object:
    def record(**properties: Object) -> Object:
        return {"type": "object", "properties": properties}

    text = {"type": "string"}
    percent = {"type": "integer", "minimum": 0, "maximum": 100}
    status = record(phase=text, percent=percent, lastCompleted=text | {"format": "date-time"})
    status["default"] = {"phase": "Pending", "percent": 0}
    columns = [
        ("Source", "string", ".spec.source"),
        ("Phase", "string", ".status.phase"),
        ("Percent", "integer", ".status.percent"),
        ("Last completed", "date", ".status.lastCompleted"),
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    version = {
        "name": BACKUPS.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": record(spec=record(source=text), status=status)},
        "additionalPrinterColumns": [{"name": n, "type": t, "jsonPath": path} for n, t, path in columns],
    }
    return {
        "metadata": {"name": BACKUPS.name},
        "spec": {
            "group": BACKUPS.group,
            "scope": "Namespaced",
            "names": {"plural": BACKUPS.plural, "kind": BACKUPS.kind, "shortNames": ["bk"]},
            "versions": [version],
        },
    }

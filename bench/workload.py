"""The objects under test, each a pure function of its number.

A served pod is about 7.5 KB, or 4.1 KB without managedFields. Replicas share their template and differ, as
real ones do, in name, UID, node, addresses, times and container IDs, so they compress as real ones do.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any
from uuid import UUID

NAMESPACES = [f"team-{number}" for number in range(20)]
REPLICAS = 20
NODES_WITH_PODS = 100

Json = dict[str, Any]


def node_name(number: int) -> str:
    return f"node-{number}"


def node(number: int) -> Json:
    name = node_name(number)
    resources = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    return {
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{number % 3}"},
        },
        "status": {
            "addresses": [{"type": "InternalIP", "address": f"127.3.{number // 250}.{number % 250 + 1}"}],
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


@dataclass(frozen=True)
class Template:
    """What the replicas of one workload have in common."""

    metadata: Json
    volumes: list[Json]
    containers: list[Json]

    @classmethod
    def of(cls, workload: int) -> "Template":
        dice = Random(f"workload {workload}")
        app, namespace, revision = f"svc-{workload}", NAMESPACES[workload % len(NAMESPACES)], _hex(dice, 10)
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": f"{app}-{revision}",
            "uid": str(UUID(bytes=dice.randbytes(16), version=4)),
            "controller": True,
            "blockOwnerDeletion": True,
        }
        metadata = {
            "namespace": namespace,
            "generateName": f"{owner['name']}-",
            "ownerReferences": [owner],
            "annotations": {"checksum/config": _hex(dice, 64), "prometheus.io/scrape": "true"},
            "labels": {
                "app": app,
                "app.kubernetes.io/part-of": namespace,
                "pod-template-hash": revision,
                "tier": dice.choice(("api", "db", "web", "worker")),
            },
        }
        release = f"{dice.randrange(1, 10)}.{dice.randrange(41)}.{dice.randrange(10)}"
        containers = [
            _container(dice, "app", f"{app}:{release}"),
            _container(dice, "proxy", f"proxy:1.{dice.randrange(28, 32)}.0"),
        ]
        return cls(metadata, [{"name": "config", "configMap": {"name": f"{app}-config"}}], containers)


def pod(number: int) -> Json:
    """A pod with its status. One in fifty is Pending."""
    template, dice = Template.of(number // REPLICAS), Random(f"pod {number}")
    # The replica's number keeps names apart, which six random digits alone would not.
    name = f"{template.metadata['generateName']}{_hex(dice, 4)}{number % REPLICAS:02x}"
    started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(365 * 24 * 60))
    since = f"{started:%Y-%m-%dT%H:%M:%SZ}"
    address = f"127.1.0.{dice.randrange(1, 255)}"
    return {
        "metadata": {**template.metadata, "name": name},
        "spec": {
            "containers": template.containers,
            "volumes": template.volumes,
            "nodeName": node_name(dice.randrange(NODES_WITH_PODS)),
        },
        "status": {
            "phase": "Running" if (number + 1) % 50 else "Pending",
            "hostIP": f"127.200.100.{dice.randrange(1, 255)}",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": since,
            "conditions": [
                {"type": condition, "status": "True", "lastTransitionTime": since}
                for condition in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
            ],
            "containerStatuses": [_running(dice, container, since) for container in template.containers],
        },
    }


def _container(dice: Random, name: str, image: str) -> Json:
    return {
        "name": name,
        "image": f"registry.example/{image}",
        "env": [{"name": f"SETTING_{index}", "value": _hex(dice, 16)} for index in range(4)],
        "ports": [{"name": name, "containerPort": dice.randrange(1024, 10_000)}],
        "readinessProbe": {"httpGet": {"port": name, "path": "/ready"}},
        "resources": {
            "limits": {"memory": "512Mi"},
            "requests": {"memory": "256Mi", "cpu": f"{dice.randrange(50, 1001, 50)}m"},
        },
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
    }


def _running(dice: Random, container: Json, since: str) -> Json:
    image = container["image"]
    return {
        "name": container["name"],
        "containerID": f"containerd://{_hex(dice, 64)}",
        "image": image,
        "imageID": f"{image}@sha256:{_hex(Random(image), 64)}",
        "state": {"running": {"startedAt": since}},
        "started": True,
        "ready": True,
        "restartCount": dice.choices((0, 1, 5), weights=(3, 1, 1))[0],
    }


def _hex(dice: Random, digits: int) -> str:
    return dice.randbytes(digits // 2).hex()

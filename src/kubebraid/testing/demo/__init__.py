"""The demo's workload: a small shop, under the same names in every cluster, that never stops changing."""

import asyncio
import logging
import random
import time
from collections.abc import Iterable
from http.client import HTTPException

from kubebraid.kube.status import ApiError
from kubebraid.testing.cluster import REQUEST_TIMEOUT, Cluster
from kubebraid.testing.demo import manifests
from kubebraid.testing.demo.controllers import reconcile
from kubebraid.testing.demo.happenings import HAPPENINGS
from kubebraid.testing.processes import POLL_INTERVAL

__all__ = ["CLUSTERS", "COMMANDS", "RESOURCES", "churn", "populate"]

CLUSTERS = ("prod", "staging", "dev")
RESOURCES = (manifests.BACKUPS.name,)
COMMANDS = (
    "kubectl get members",
    "kubectl get pods -A -w",
    "kubectl get deployments -n shop",
    "kubectl get pods -n shop@prod -o wide",
    "kubectl get nodes -l kubebraid.io/cluster=staging",
    "kubectl describe -n shop deploy/web@prod",
    "kubectl get backups -A -w",
    "kubectl --context dev get pods -A",
)
# Seconds between two steps in one cluster, on average: lively, yet slow enough to read in a watch.
STEP_INTERVAL = 1.5

log = logging.getLogger(__name__)


def populate(cluster: Cluster) -> None:
    """Fills an empty cluster, and returns when its pods are running."""
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.request("POST", definitions, manifests.backup_definition())
    for number in range(1, manifests.NODE_COUNT + 1):
        cluster.request("POST", manifests.NODES.path(), manifests.node(number, cluster.port))
    for namespace in manifests.NAMESPACES:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    for app in manifests.APPS:
        cluster.request("POST", manifests.DEPLOYMENTS.path(app.namespace), manifests.deployment(app))
        cluster.request("POST", f"/api/v1/namespaces/{app.namespace}/services", manifests.service(app))
    while reconcile(cluster):
        pass
    deadline = time.monotonic() + REQUEST_TIMEOUT
    while not _established(cluster.request("GET", f"{definitions}/{manifests.BACKUPS.name}")):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{cluster.name} does not serve {manifests.BACKUPS.name}")
        time.sleep(POLL_INTERVAL)
    for app in manifests.APPS:
        if app.backed_up:
            cluster.request("POST", manifests.BACKUPS.path(app.namespace), manifests.backup(app))


def _established(definition: manifests.Object) -> bool:
    conditions = definition["status"]["conditions"] or ()
    return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)


async def churn(clusters: Iterable[Cluster]) -> None:
    """Keeps populated clusters changing until cancelled, with a bounded number of objects in each."""
    async with asyncio.TaskGroup() as tasks:
        for cluster in clusters:
            tasks.create_task(_churn(cluster))


async def _churn(cluster: Cluster) -> None:
    chance = random.Random(cluster.name)
    while True:
        [happen] = chance.choices(list(HAPPENINGS), list(HAPPENINGS.values()))
        try:
            await asyncio.to_thread(reconcile, cluster)
            await asyncio.to_thread(happen, cluster, chance)
        except (OSError, HTTPException, ApiError) as error:  # the cluster is down, or someone else wrote
            log.debug("%s skips a step: %s", cluster.name, error)
        await asyncio.sleep(STEP_INTERVAL * chance.uniform(0.5, 1.5))

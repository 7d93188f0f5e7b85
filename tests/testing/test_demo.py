import asyncio
import random

import pytest

from kubebraid.testing import demo
from kubebraid.testing.demo import happenings, manifests
from kubebraid.testing.demo.controllers import MAX_REPLICAS, reconcile


@pytest.fixture(scope="module")
def cluster(control_plane):
    [cluster] = control_plane.start("shop")
    demo.populate(cluster)
    yield cluster
    cluster.stop()


def rows(cluster, *arguments):
    return [line.split() for line in cluster.kubectl("get", "--no-headers", *arguments).splitlines()]


def settle(cluster):
    assert any(not reconcile(cluster) for _ in range(100))


def test_a_populated_cluster_looks_healthy_to_kubectl(cluster):
    assert [row[2:4] for row in rows(cluster, "pods", "-A")] == [["1/1", "Running"]] * 10
    assert [row[:2] for row in rows(cluster, "deploy", "-n", "shop")] == [
        ["cart", "2/2"],
        ["checkout", "2/2"],
        ["recommender", "1/1"],
        ["web", "3/3"],
    ]
    assert [row[1] for row in rows(cluster, "nodes")] == ["Ready"] * 3
    assert rows(cluster, "bk", "-n", "monitoring")[0][:4] == ["metrics", "deployment/metrics", "Pending", "0"]


def test_one_pod_crashes_in_a_loop(cluster):
    seen = []
    for _ in range(3):
        happenings.crash(cluster, random.Random(0))
        settle(cluster)
        seen += [row[1:4] for row in rows(cluster, "pods", "-n", "shop", "-l", "app=recommender")]
    assert seen == [["0/1", "Error", "0"], ["0/1", "CrashLoopBackOff", "0"], ["1/1", "Running", "1"]]


def test_whatever_happens_the_deployments_converge_and_objects_stay_few(cluster):
    chance = random.Random(1)
    node_states = set()
    for happen in list(happenings.HAPPENINGS) * 12:
        happen(cluster, chance)
        reconcile(cluster)
        node_states.add(all(map(manifests.is_ready, cluster.request("GET", "/api/v1/nodes")["items"])))
    assert node_states == {True, False}
    cluster.kubectl("scale", "-n", "shop", "deploy/web", "--replicas=1000")
    settle(cluster)

    deployments = cluster.request("GET", manifests.DEPLOYMENTS.path())["items"]
    pods = cluster.request("GET", manifests.PODS.path())["items"]
    wanted = [
        d["spec"]["template"]["spec"]["containers"][0]["image"]
        for d in deployments
        for _ in range(min(d["spec"]["replicas"], MAX_REPLICAS))
    ]
    assert sorted(pod["spec"]["containers"][0]["image"] for pod in pods) == sorted(wanted)
    assert len(deployments) < len(rows(cluster, "replicasets", "-A")) <= 2 * len(deployments)
    assert any(
        "lastCompleted" in b["status"] for b in cluster.request("GET", manifests.BACKUPS.path())["items"]
    )


async def test_churn_changes_backups_until_it_is_cancelled(cluster, monkeypatch):
    monkeypatch.setattr(demo, "STEP_INTERVAL", 0.01)
    before = cluster.request("GET", manifests.BACKUPS.path())["items"]
    churning = asyncio.create_task(demo.churn([cluster]))
    async with asyncio.timeout(60):
        while before == (await asyncio.to_thread(cluster.request, "GET", manifests.BACKUPS.path()))["items"]:
            assert not churning.done()
    churning.cancel()
    with pytest.raises(asyncio.CancelledError):
        await churning

"""The mirror converges after an outage of either side, and says so while it has not."""

import resource
import shutil
import signal
import socket
import time

import pytest

from kubebraid.testing import ControlPlane
from tests.hubs import eventually, kubebraid, summary
from tests.objects import add_map, maps, relabel
from tests.relay import context


def revision(hub, path):
    return hub.get(path)["metadata"]["resourceVersion"]


def test_an_unreachable_member_deletes_nothing_and_is_named_as_stale(scene, clusters, namespace):
    prod, staging, _ = clusters
    relay = scene.relay(prod)
    add_map(prod, namespace, "a")
    hub = scene.hub(context(prod, url=relay.url), context(staging)).wait_synced()
    assert not hub.ask(maps(namespace)).warnings
    with hub.watch(maps(namespace), resourceVersion=revision(hub, maps(namespace))) as watch:
        relay.down()
        eventually(lambda: "stale clusters: prod" in hub.ask(maps(namespace)).warnings)
        assert hub.names(maps(namespace)) == [f"{namespace}/a@prod"]
        assert not hub.ask(maps(f"{namespace}@staging")).warnings
        assert hub.ask("/readyz").status == 200
        assert hub.ask(f"/clusters/prod{maps(namespace)}/a", headers={"Kubebraid-Live": "true"}).status == 503
        add_map(prod, namespace, "b")
        add_map(staging, namespace, "c")
        assert summary(watch.take(1)) == [("ADDED", f"{namespace}/c@staging")]
        relay.up()
        assert summary(watch.take(1)) == [("ADDED", f"{namespace}/b@prod")]
    eventually(lambda: not hub.ask(maps(namespace)).warnings)


@pytest.mark.parametrize(
    "tuning",
    [
        {"client.discovery.TIMEOUT": 1},
        {
            "hub.member.HEARTBEAT_SECONDS": 1000,
            "client.listwatch.WATCH_SECONDS": (2, 2),
            "client.listwatch.WATCH_SLACK": 1,
        },
    ],
    ids=["by the heartbeat", "by the idle deadline"],
)
def test_a_connection_that_dies_silently_is_replaced(scene, clusters, namespace, tuning):
    relay = scene.relay(clusters[0])
    hub = scene.hub(context(clusters[0], url=relay.url), tuning=tuning).wait_synced()
    time.sleep(1)  # for the heartbeat to have a connection of its own
    relay.silence()
    add_map(clusters[0], namespace, "a")
    assert eventually(lambda: hub.names(maps(namespace)), 30) == [f"{namespace}/a@prod"]


def test_a_member_that_never_synced_is_503_alone_and_a_warning_in_the_fleet(scene, clusters, namespace):
    relay = scene.relay(clusters[1])
    relay.down()
    hub = scene.hub(context(clusters[0]), context(clusters[1], url=relay.url)).wait_synced("prod")
    for path in (
        f"/clusters/staging{maps(namespace)}",
        maps(f"{namespace}@staging"),
        f"{maps(namespace)}/a@staging",
    ):
        assert hub.ask(path).status == 503
    assert hub.ask(maps(namespace), labelSelector="kubebraid.io/cluster=staging", watch="true").status == 503
    assert hub.ask("/clusters/staging/apis").status == 503
    assert "missing clusters: staging" in hub.ask(maps(namespace)).warnings
    assert "missing clusters: staging" in hub.kubectl("get", "cm", "-A").stderr


def test_a_restart_keeps_the_address_serves_without_members_and_relists_nothing(scene, clusters, namespace):
    relay = scene.relay(clusters[0])
    add_map(clusters[0], namespace, "big", {"filler": "x" * 900_000})
    hub = scene.hub(context(clusters[0], url=relay.url)).wait_synced()
    add_map(clusters[0], namespace, "last")
    eventually(lambda: len(hub.names(maps(namespace))) == 2)
    before, kubeconfig = hub.get(maps(namespace))["items"], hub.kubeconfig.read_bytes()
    relay.down()
    hub.stop(signal.SIGKILL)
    hub.start()
    assert hub.kubeconfig.read_bytes() == kubeconfig
    answer = hub.ask(maps(namespace))
    assert (answer.body["items"], "stale" in answer.warnings) == (before, True)
    relay.received = 0
    relay.up()
    add_map(clusters[0], namespace, "new")
    eventually(lambda: len(hub.names(maps(namespace))) == 3)
    assert relay.received < 900_000
    clusters[0].request("DELETE", maps(namespace))


def test_a_relist_emits_only_the_difference(scene, clusters, namespace):
    prod, relay, other = clusters[0], scene.relay(clusters[0]), scene.relay(clusters[0])
    for name in "changed", "deleted", "recreated", "same":
        add_map(prod, namespace, name)
    hub = scene.hub(
        context(prod, url=relay.url), tuning={"client.listwatch.FIRST_PAGE_ITEMS": 1}
    ).wait_synced()
    with hub.watch(
        f"/clusters/prod{maps(namespace)}", resourceVersion=revision(hub, maps(namespace))
    ) as watch:
        relay.down()
        for value in "12":
            relabel(prod, f"{maps(namespace)}/changed", value=value)
        for name in "deleted", "recreated":
            prod.request("DELETE", f"{maps(namespace)}/{name}")
        add_map(prod, namespace, "recreated")
        scene.use(context(prod, url=other.url))  # a cursor does not carry over to another address
        events = watch.take(4)
        add_map(prod, namespace, "end")
        events += watch.take(1)
    assert [(kind, name.partition("/")[2]) for kind, name in summary(events)] == [
        ("MODIFIED", "changed"),
        ("DELETED", "recreated"),
        ("ADDED", "recreated"),
        ("DELETED", "deleted"),
        ("ADDED", "end"),
    ]
    assert events[1]["object"]["metadata"]["uid"] != events[2]["object"]["metadata"]["uid"]


@pytest.mark.parametrize(
    ("writes_after", "hub_is_down"),
    [(0, False), (40, False), (40, True)],
    ids=["still behind the cursor", "already past the cursor", "while the hub was down"],
)
def test_the_mirror_follows_a_member_back_to_its_backup(scene, writes_after, hub_is_down):
    with ControlPlane() as plane:
        [cluster] = plane.start("one")
        relay = scene.relay(cluster)
        add_map(cluster, "default", "kept", {"v": "old"})
        backup = plane.snapshot()
        tuning = {"hub.follower.RESTART_AUDIT_SECONDS": (1, 2)}
        hub = scene.hub(context(cluster, url=relay.url), tuning=tuning).wait_synced()
        for number in range(20):
            cluster.request("PATCH", f"{maps('default')}/kept", {"data": {"v": str(number)}})
        add_map(cluster, "default", "lost")
        eventually(lambda: len(hub.names(maps("default"))) == 2)
        hub.stop() if hub_is_down else relay.down()
        plane.restore(backup)
        for number in range(writes_after):
            relabel(cluster, "/api/v1/namespaces/default", number=str(number))
        hub.start() if hub_is_down else relay.up()
        eventually(
            lambda: (
                [item["data"] for item in hub.get(maps("default"))["items"] if "data" in item]
                == [{"v": "old"}]
            )
        )
        assert eventually(lambda: hub.names(maps("default")) == ["default/kept@one"])
        assert ("differs from its mirror" in hub.log) == bool(writes_after)


def test_a_revision_that_a_restored_store_lost_gets_410(scene, clusters, namespace):
    hub = scene.hub(context(clusters[0])).wait_synced()
    hub.stop()
    shutil.copy(hub.folder / "store.db", scene.folder / "backup.db")
    hub.start()
    add_map(clusters[0], namespace, "a")
    eventually(lambda: hub.names(maps(namespace)))
    lost = revision(hub, maps(namespace))
    hub.stop()
    shutil.copy(scene.folder / "backup.db", hub.folder / "store.db")
    hub.start()
    eventually(lambda: hub.names(maps(namespace)))
    assert int(revision(hub, maps(namespace))) > int(lost)
    with hub.watch(maps(namespace), resourceVersion=lost) as watch:
        assert [event["object"]["code"] for event in watch] == [410]


def test_after_a_wipe_an_informer_is_not_shown_a_partial_fleet(scene, clusters, namespace):
    relay = scene.relay(clusters[1])
    hub = scene.hub(
        context(clusters[0]), context(clusters[1], url=relay.url), arguments=["--store", "memory:"]
    )
    old = revision(hub.wait_synced(), maps(namespace))
    relay.down()
    hub.stop()
    hub.start().wait_synced("prod")
    with hub.watch(maps(namespace), resourceVersion=old) as watch:
        assert [event["object"]["code"] for event in watch] == [410]
    streaming = {"watch": "true", "sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
    for params in {}, {"limit": 500}, streaming:
        assert hub.ask(maps(namespace), resourceVersion=old, **params).status == 503
    assert hub.ask(maps(namespace)).status == 200
    relay.up()
    assert hub.wait_synced().ask(maps(namespace), resourceVersion=old).status == 200


def test_history_past_the_retention_gets_410_and_the_head_stays_valid(scene, clusters, namespace):
    hub = scene.hub(context(clusters[0]), arguments=["--retention", "1s"]).wait_synced()
    for name in "ab":
        add_map(clusters[0], namespace, name)
    eventually(lambda: len(hub.names(maps(namespace))) == 2)
    old = hub.get(maps(namespace), limit=1)["metadata"]
    clusters[0].request("DELETE", f"{maps(namespace)}/b")
    eventually(lambda: hub.ask(maps(namespace), **{"continue": old["continue"]}).status == 410)
    with hub.watch(maps(namespace), resourceVersion=old["resourceVersion"]) as watch:
        assert [event["object"]["code"] for event in watch] == [410]
    with hub.watch(maps(namespace), resourceVersion=revision(hub, maps(namespace))) as watch:
        add_map(clusters[0], namespace, "c")
        assert summary(watch.take(1)) == [("ADDED", f"{namespace}/c@prod")]


def test_history_is_cut_to_fit_the_store_but_objects_are_not(scene, clusters, namespace):
    tuning = {"hub.compaction.SHORTEST_RETENTION": 0.5, "hub.hub.COMPACT_SECONDS": 0.2}
    hub = scene.hub(context(clusters[0]), tuning=tuning).wait_synced()
    exact = {"resourceVersion": revision(hub, maps(namespace)), "resourceVersionMatch": "Exact"}
    add_map(clusters[0], namespace, "a")
    time.sleep(1.5)
    assert hub.names(maps(namespace), **exact) == []
    scene.configure(resources=["configmaps"], maxStoreSize="1Ki")
    eventually(lambda: hub.ask(maps(namespace), **exact).status == 410)
    assert hub.names(maps(namespace)) == [f"{namespace}/a@prod"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit to stand in for a full disk")
def test_a_store_that_cannot_grow_pauses_says_so_and_loses_nothing(scene, clusters, namespace):
    hub = scene.hub(context(clusters[0])).wait_synced()
    with hub.watch(maps(namespace), resourceVersion=revision(hub, maps(namespace))) as watch:
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        for name in "abc":
            add_map(clusters[0], namespace, name)
        eventually(lambda: "all clusters are stale: the store" in hub.ask(maps(namespace)).warnings)
        status = kubebraid("status", "--data-dir", hub.folder)
        assert (status.returncode, "store.db" in status.stderr) == (1, True)
        assert "mirroring is paused" in hub.log
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert summary(watch.take(3)) == [("ADDED", f"{namespace}/{name}@prod") for name in "abc"]
    assert not hub.ask(maps(namespace)).warnings


def test_sixty_mixed_contexts_hold_up_none_of_the_healthy_ones(scene, clusters, namespace):
    prod, dev = clusters[0], clusters[2]
    add_map(prod, namespace, "a")
    add_map(dev, namespace, "a")
    confined = {"token": dev.token_for("confined", ["configmaps"], namespace)}
    failing = {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "false",
            "interactiveMode": "Never",
        }
    }
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        contexts = [
            each
            for n in range(10)
            for each in (
                context(prod, f"good-{n}"),
                context(prod, f"duplicate-{n}", entry=f"good-{n}"),
                context(
                    prod, f"dead-{n}", url=f"https://127.0.0.1:{(silent, closed)[n % 2].getsockname()[1]}"
                ),
                context(prod, f"expired-{n}", user={"token": "expired"}),
                context(prod, f"login-{n}", user=failing),
                context(dev, f"confined-{n}", user=confined, namespace=namespace),
            )
        ]
        hub = scene.hub(*contexts)
        expected = {f"{namespace}/a@{kind}-{n}" for kind in ("good", "confined") for n in range(10)}
        eventually(lambda: set(hub.names(maps(namespace))) == expected)
        assert hub.condition("dead-0", "Ready")["status"] == "False"  # its timeout has not even run out
        assert len(hub.members()) == 50
        assert "rejects the credentials" in hub.condition("expired-0", "Ready")["message"]
        warnings = hub.ask("/api/v1/configmaps").warnings
        assert "missing clusters: dead-0" in warnings
        assert "partly mirrored clusters: confined-0" in warnings

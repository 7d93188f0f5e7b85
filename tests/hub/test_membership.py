"""Clusters join, leave, and are renamed and relabelled while the hub runs."""

import json
import time

import yaml

from kubebraid.client import kubeconfig
from tests.hubs import eventually, kubebraid, summary
from tests.objects import add_map, maps
from tests.relay import context

REMOVED = "kubebraid.io/removed"


def contexts_of(hub):
    return [each.name for each in kubeconfig.load([hub.kubeconfig]).contexts]


def test_a_cluster_that_joins_is_added_and_one_that_leaves_stays_until_forgotten(scene, clusters, namespace):
    prod, staging, _ = clusters
    add_map(staging, namespace, "a")
    hub = scene.hub(context(prod)).wait_synced()
    with hub.watch(maps(namespace)) as watch:
        scene.use(context(prod), context(staging))
        assert summary(watch.take(1)) == [("ADDED", f"{namespace}/a@staging")]
        eventually(lambda: contexts_of(hub) == ["fleet", "prod", "staging"])
        refused = kubebraid("forget", "staging", "--data-dir", hub.folder)
        assert (refused.returncode, "still in the kubeconfig" in refused.stderr) == (1, True)

        scene.use(context(prod))
        eventually(lambda: hub.condition("staging", "Ready")["reason"] == "Left")
        answer = hub.ask(maps(namespace))
        assert (len(answer.body["items"]), "stale clusters: staging" in answer.warnings) == (1, True)

        assert kubebraid("forget", "staging", "--kubeconfig", hub.kubeconfig).stdout == "forgot staging\n"
        [event] = watch.take(1)
    assert (event["type"], event["object"]["metadata"]["annotations"][REMOVED]) == ("DELETED", "cluster-left")
    assert list(hub.members()) == ["prod"]
    eventually(lambda: contexts_of(hub) == ["fleet", "prod"])
    hub.stop()
    assert list(hub.start().members()) == ["prod"]


def test_a_cluster_that_left_goes_after_its_time_unless_it_comes_back(scene, clusters, namespace):
    hub = scene.hub(*map(context, clusters), tuning={"hub.hub.DEPARTURE_SECONDS": 3}).wait_synced()
    uid = hub.members()["dev"]["metadata"]["uid"]
    scene.use(context(clusters[0]))
    eventually(lambda: hub.condition("dev", "Ready")["reason"] == "Left")
    scene.use(context(clusters[0]), context(clusters[2]))
    eventually(lambda: list(hub.members()) == ["dev", "prod"])
    assert hub.wait_synced().members()["dev"]["metadata"]["uid"] == uid


def test_an_empty_broken_or_missing_kubeconfig_removes_nobody(scene, clusters, namespace):
    hub = scene.hub(context(clusters[0]), tuning={"hub.hub.DEPARTURE_SECONDS": 0}).wait_synced()
    for count, text in enumerate(["", "clusters: [", None], 1):
        scene.members.unlink() if text is None else scene.members.write_text(text)
        eventually(lambda count=count: hub.log.count("going on as before") == count)
        add_map(clusters[0], namespace, f"m{count}")
        eventually(lambda count=count: len(hub.names(maps(namespace))) == count)
    hub.stop()
    hub.start()
    time.sleep(0.5)
    assert len(hub.names(maps(namespace))) == 3


def test_a_cluster_keeps_its_name_until_the_config_changes_it(scene, clusters, namespace):
    prod, staging, _ = clusters
    first, second = (
        f"arn:aws:eks:{region}:123456789012:cluster/shop" for region in ("eu-west-1", "us-east-1")
    )
    add_map(prod, namespace, "a")
    hub = scene.hub(context(prod, first)).wait_synced()
    hub.stop()
    scene.use(context(staging, second), context(prod, "renamed", entry=first))
    members = hub.start().wait_synced().members()
    assert {name: m["spec"]["context"] for name, m in members.items()} == {
        "shop": "renamed",
        "shop-us-east-1": second,
    }
    scene.configure(resources=["configmaps"], clusters=[{"context": "renamed", "name": "prod"}])
    eventually(lambda: hub.names(maps(namespace)) == [f"{namespace}/a@prod"])
    eventually(lambda: list(hub.members()) == ["prod", "shop-us-east-1"])


def test_relabelling_a_cluster_expires_only_watches_that_select_by_cluster_label(scene, clusters, namespace):
    add_map(clusters[0], namespace, "a")
    hub = scene.hub(context(clusters[0])).wait_synced()
    start = {"resourceVersion": hub.get(maps(namespace))["metadata"]["resourceVersion"]}
    live = {"labelSelector": "cluster.kubebraid.io/env=live"}
    with hub.watch(maps(namespace), **start, **live) as scoped, hub.watch(maps(namespace), **start) as plain:
        scene.configure(resources=["configmaps"], clusters=[{"context": "pro*", "labels": {"env": "live"}}])
        assert [event["object"]["code"] for event in scoped] == [410]
        eventually(lambda: hub.members()["prod"]["metadata"].get("labels") == {"env": "live"})
        add_map(clusters[0], namespace, "b")
        assert summary(plain.take(1)) == [("ADDED", f"{namespace}/b@prod")]
    hub.stop()
    with hub.start().watch(maps(namespace), **start, **live) as resumed:
        assert [event["object"]["code"] for event in resumed] == [410]
    listed = hub.get(maps(namespace), **live)
    assert len(listed["items"]) == 2
    with hub.watch(maps(namespace), resourceVersion=listed["metadata"]["resourceVersion"], **live) as fresh:
        add_map(clusters[0], namespace, "c")
        assert summary(fresh.take(1)) == [("ADDED", f"{namespace}/c@prod")]


def test_a_mended_context_takes_effect_and_a_second_one_stands_in(scene, clusters):
    prod, staging, _ = clusters
    expired = {"token": "expired"}
    standby = context(staging, "old", user=expired, entry="staging"), context(staging, "new", entry="staging")
    hub = scene.hub(context(prod, user=expired), *standby).wait_synced("old")
    assert hub.members()["old"]["spec"]["context"] == "new"
    status = kubebraid("status", "--data-dir", hub.folder)
    assert status.returncode == 1
    assert "prod: the server rejects the credentials of context 'prod'" in status.stdout
    scene.use(context(prod), *standby)
    assert kubebraid("status", "--wait", "--data-dir", hub.folder).returncode == 0


def test_the_hub_never_mirrors_itself(scene, clusters):
    hub = scene.hub(context(clusters[0])).wait_synced()
    own, theirs = yaml.safe_load(hub.kubeconfig.read_text()), json.loads(scene.members.read_text())
    merged = {key: own[key] + theirs[key] for key in theirs}
    merged["contexts"][1]["name"] = "prod-through-the-hub"
    disguised = {"server": hub.url.replace("127.0.0.1", "localhost"), "insecure-skip-tls-verify": True}
    merged["clusters"].append({"name": "loop", "cluster": disguised})
    merged["contexts"].append({"name": "loop", "context": {"cluster": "loop", "user": "kubebraid"}})
    scene.members.write_text(json.dumps(merged))
    eventually(lambda: "the hub itself" in hub.condition("loop", "Ready")["message"])
    assert list(hub.wait_synced("prod").members()) == ["loop", "prod"]

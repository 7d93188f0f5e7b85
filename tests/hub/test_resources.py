"""What is mirrored: CRDs that come and go, versions, restrictions, permissions and Secrets."""

import base64
from contextlib import closing

import apsw
import pytest

from tests.hubs import METADATA_LIST, TABLE, eventually, summary
from tests.objects import CRDS, add_crd, add_gadget, add_map, add_pod, crd_version, maps, pods, relabel
from tests.relay import context

LIVE = {"Kubebraid-Live": "true"}
REMOVED = "kubebraid.io/removed"


@pytest.fixture
def group(clusters, namespace):
    """An API group for this test, whose CRD goes with it: others share these clusters."""
    yield (name := f"{namespace}.example.com")
    for cluster in clusters:
        cluster.kubectl("delete", "crd", f"gadgets.{name}", "--ignore-not-found")


def served(hub, path, **params):
    answer = hub.ask(path, **params)
    return answer.status == 200 and [item["metadata"]["name"] for item in answer.body["items"]]


def test_a_crd_is_followed_as_it_appears_changes_and_vanishes(scene, clusters, namespace, group):
    prod, gadgets = clusters[0], f"/apis/{group}/v1/gadgets"
    hub = scene.hub(context(prod), context(clusters[1]), resources=["cm", f"*.{group}"]).wait_synced()
    with hub.watch(maps(namespace)) as bystander:
        assert hub.ask(gadgets).status == 404
        add_crd(prod, group)
        add_gadget(prod, f"{group}/v1", namespace, "g", size="big")
        eventually(lambda: served(hub, gadgets) == ["g"])
        assert not hub.ask(gadgets).warnings
        assert hub.ask(f"/clusters/staging{gadgets}").status == 404
        assert hub.ask(gadgets, fieldSelector="spec.size=big").status == 400

        columns = [{"name": "Size", "type": "string", "jsonPath": ".spec.size"}]
        version = crd_version(
            "v1", additionalPrinterColumns=columns, selectableFields=[{"jsonPath": ".spec.size"}]
        )
        properties = {"spec": {"type": "object", "properties": {"size": {"type": "string"}}}}
        version["schema"]["openAPIV3Schema"]["properties"] = properties
        prod.request("PATCH", f"{CRDS}/gadgets.{group}", {"spec": {"versions": [version]}})
        eventually(lambda: hub.get(gadgets, TABLE)["rows"][0]["cells"] == ["g", "prod", "big"])
        assert served(hub, gadgets, fieldSelector="spec.size=big") == ["g"]
        assert hub.kubectl("get", "gd", "-A", "--no-headers").stdout.split() == [
            f"{namespace}@prod",
            "g",
            "prod",
            "big",
        ]

        with hub.watch(gadgets) as watch:
            prod.request("DELETE", f"{CRDS}/gadgets.{group}")
            assert [event["type"] for event in watch] == ["ADDED", "DELETED"]
        assert hub.ask(gadgets).status == hub.ask(f"/apis/{group}").status == 404

        add_crd(prod, group, scope="Cluster")
        prod.request(
            "POST", gadgets, {"apiVersion": f"{group}/v1", "kind": "Gadget", "metadata": {"name": "h"}}
        )
        eventually(lambda: served(hub, gadgets) == ["h@prod"])
        add_map(prod, namespace, "a")
        assert summary(bystander.take(1)) == [("ADDED", f"{namespace}/a@prod")]


def test_each_version_in_use_has_its_log_and_the_widest_is_preferred(scene, clusters, namespace, group):
    prod, staging, dev = clusters
    add_crd(prod, group, crd_version("v1beta1", storage=False), crd_version("v1"))
    add_crd(staging, group, crd_version("v1beta1"))
    add_crd(dev, group, crd_version("v1beta1"), scope="Cluster")
    for cluster in prod, staging:
        add_gadget(cluster, f"{group}/v1beta1", namespace, cluster.name)
    hub = scene.hub(context(prod), context(staging), resources=[f"gadgets.{group}"]).wait_synced()
    eventually(lambda: served(hub, f"/apis/{group}/v1beta1/gadgets") == ["prod", "staging"])
    assert hub.get(f"/apis/{group}")["preferredVersion"]["version"] == "v1beta1"
    assert hub.get(f"/clusters/prod/apis/{group}")["preferredVersion"]["version"] == "v1"
    newer = hub.ask(f"/apis/{group}/v1/gadgets")
    assert [(item["apiVersion"], item["metadata"]["name"]) for item in newer.body["items"]] == [
        (f"{group}/v1", "prod")
    ]
    assert f"staging (serves gadgets.{group} only as v1beta1)" in newer.warnings
    scene.use(*map(context, clusters))
    eventually(lambda: "dev (its kind or scope differs" in hub.ask(f"/apis/{group}/v1beta1/gadgets").warnings)


def test_a_deeply_nested_object_does_not_stop_its_mirror(scene, clusters, namespace, group):
    add_crd(clusters[0], group)
    deep = b'{"apiVersion":"%b/v1","kind":"Gadget","metadata":{"name":"deep"},"spec":%b}'
    path = f"/apis/{group}/v1/namespaces/{namespace}/gadgets"
    clusters[0].request("POST", path, deep % (group.encode(), b"[" * 3000 + b"]" * 3000), accept=TABLE)
    add_gadget(clusters[0], f"{group}/v1", namespace, "plain")
    hub = scene.hub(context(clusters[0]), resources=[f"*.{group}"]).wait_synced()
    assert [row["cells"][0] for row in hub.get(path, TABLE)["rows"]] == ["deep@prod", "plain@prod"]
    clusters[0].request("DELETE", f"{path}/deep")


def test_restrictions_apply_at_the_source_are_stated_and_can_change(scene, clusters, namespace):
    prod = clusters[0]
    for name, app in ("a", "web"), ("b", "web"), ("c", "db"):
        add_pod(prod, namespace, name, app=app)
    add_map(prod, namespace, "m", {"key": "value"})
    rule = {
        "name": "po",
        "namespaces": [namespace],
        "labelSelector": "app=web",
        "fieldSelector": "metadata.name!=b",
    }
    rule["prune"] = ["status", "spec.containers[].image"]
    hub = scene.hub(context(prod), resources=[rule, {"name": "cm", "metadataOnly": True}]).wait_synced()

    answer = hub.ask("/api/v1/pods")
    [pod] = answer.body["items"]
    assert ("status" in pod, "image" in pod["spec"]["containers"][0], pod["metadata"]["name"]) == (
        False,
        False,
        "a",
    )
    assert "app=web,metadata.name!=b" in answer.warnings
    assert f"prod (only in {namespace})" in answer.warnings
    assert hub.ask(pods("default")).status == 503
    assert hub.ask(pods(namespace), fieldSelector="status.phase=Pending").status == 400
    view = f"/clusters/prod{pods(namespace)}"
    assert [hub.ask(f"{view}/{name}", headers=LIVE).status for name in "acz"] == [200, 403, 404]
    assert hub.ask(f"/clusters/prod{pods('default')}", headers=LIVE).status == 403
    for headers in {}, LIVE:
        answer = hub.ask(f"/clusters/prod{maps(namespace)}/m", headers=headers)
        assert ("data" in answer.body, "only the metadata" in answer.warnings) == (False, True)
    assert not hub.ask(maps(namespace), METADATA_LIST).warnings

    with hub.watch(view) as watch:
        watch.take(1)
        relabel(prod, f"{pods(namespace)}/a", app="db")
        assert watch.take(1)[0]["object"]["metadata"]["annotations"] == {REMOVED: "unmirrored"}
        scene.configure(resources=[{"name": "pods", "keepManagedFields": True}])
        events = watch.take(3)
        assert summary(events) == [("ADDED", f"{namespace}/{name}") for name in "abc"]
        assert events[0]["object"]["metadata"]["managedFields"]
        assert hub.ask(maps(namespace)).status == 404
        scene.configure(resources=["pods"], clusters=[{"context": "prod", "namespaces": ["default"]}])
        assert {(e["type"], e["object"]["metadata"]["annotations"][REMOVED]) for e in watch.take(3)} == {
            ("DELETED", "unmirrored")
        }


def test_what_is_forbidden_is_reported_while_the_rest_goes_on(scene, clusters, namespace):
    dev, user = clusters[2], namespace
    add_map(dev, namespace, "a")
    token = dev.token_for(user, ["configmaps"], namespace)
    hub = scene.hub(context(dev, user={"token": token}, namespace=namespace), resources=["cm", "nodes"])
    eventually(lambda: served(hub, "/api/v1/configmaps") == ["a"])
    assert not hub.ask(maps(namespace)).warnings
    assert f"dev (only in {namespace}" in hub.ask("/api/v1/configmaps").warnings
    for path in "/api/v1/nodes", maps("default"):
        answer = hub.ask(path)
        assert (answer.status, "forbidden" in answer.body["message"]) == (503, True)
    eventually(lambda: "nodes: nodes is forbidden" in hub.condition("dev", "Synced")["message"])

    with hub.watch(maps(namespace)) as watch:
        dev.token_for(user, ["configmaps", "nodes"])
        eventually(lambda: not hub.wait_synced().ask("/api/v1/configmaps").warnings)
        assert len(hub.names("/api/v1/configmaps")) > 1
        add_map(dev, namespace, "b")
        assert summary(watch.take(2)) == [("ADDED", f"{namespace}/{name}@dev") for name in "ab"]


def test_a_confined_user_who_switches_namespace_leaves_nothing_frozen(scene, clusters, namespace):
    dev = clusters[2]
    for each in namespace, "kube-public":
        user = {"token": dev.token_for(namespace, ["configmaps"], each)}
    add_map(dev, namespace, "a")
    hub = scene.hub(context(dev, user=user, namespace=namespace))
    eventually(lambda: served(hub, "/api/v1/configmaps") == ["a"])
    scene.use(context(dev, user=user, namespace="kube-public"))
    eventually(lambda: served(hub, "/api/v1/configmaps") == [])


def test_narrowing_needs_no_member_and_may_leave_no_namespace(scene, clusters, namespace):
    relay = scene.relay(clusters[0])
    add_map(clusters[0], namespace, "a")
    hub = scene.hub(context(clusters[0], url=relay.url), context(clusters[1])).wait_synced()
    relay.down()
    eventually(lambda: hub.condition("prod", "Ready")["status"] == "False")
    limits = [{"context": "staging", "namespaces": ["default"]}]
    scene.configure(resources=[{"name": "cm", "namespaces": [namespace]}], clusters=limits)
    eventually(lambda: served(hub, "/api/v1/configmaps") == ["a"])
    assert "staging (in no namespace" in hub.ask("/api/v1/configmaps").warnings


def test_secret_values_go_nowhere_unless_the_config_says_so(scene, clusters, namespace):
    value = base64.b64encode(namespace.encode() * 2).decode()
    manifest = (
        f'{{"apiVersion":"v1","kind":"Secret","metadata":{{"name":"s"}},"data":{{"password":"{value}"}}}}'
    )
    clusters[0].kubectl("apply", "-n", namespace, "-f", "-", stdin=manifest)
    path = f"/clusters/prod/api/v1/namespaces/{namespace}/secrets/s"
    hub = scene.hub(context(clusters[0]), resources=["s*"], exclude=["serviceaccounts"]).wait_synced()
    assert [hub.ask(f"/api/v1/{name}").status for name in ("services", "serviceaccounts", "secrets")] == [
        200,
        404,
        404,
    ]
    assert hub.ask(path, headers=LIVE).status == 404

    def redacted():
        for headers in {}, LIVE:
            answer = hub.ask(path, headers=headers)
            assert (answer.status, answer.body.get("data")) == (200, {"password": ""})
            assert value not in str(answer.body)

    scene.configure(resources=["secrets"])
    eventually(redacted)
    scene.configure(resources=[{"name": "secrets", "secretValues": True}])
    eventually(lambda: hub.ask(path).body.get("data") == {"password": value})
    exact = {"resourceVersion": hub.get(path)["metadata"]["resourceVersion"], "resourceVersionMatch": "Exact"}
    with closing(apsw.Connection(str(hub.folder / "store.db"))) as backup, backup:
        backup.execute("SELECT * FROM logs").fetchall()  # a reader keeps the old pages from being erased
        scene.configure(resources=["secrets"])
        eventually(lambda: "locked" in hub.log)
        assert hub.ask(path).status == 404
    eventually(redacted)
    assert hub.ask("/api/v1/secrets", **exact).status == 410
    assert value not in hub.log

"""Many clusters through one API, with namespace and name still identifying an object."""

import json
import subprocess

import pytest

from tests.hubs import MEMBERS, METADATA_LIST, TABLE, eventually, identity, summary
from tests.objects import add_map, add_pod, maps, pods, relabel

CLUSTER = "kubebraid.io/cluster"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture
def shop(fleet, clusters, namespace):
    """A namespace with the pod `web` in every cluster, and `db` in prod alone."""
    for cluster in clusters:
        add_pod(cluster, namespace, "web", node="node-1", app="web", shop=namespace)
    add_pod(clusters[0], namespace, "db", node="node-2", app="db", shop=namespace)
    eventually(lambda: len(fleet.names(pods(namespace))) == 4)
    return namespace


def test_each_way_of_asking_has_its_spelling(fleet, shop):
    assert fleet.names("/api/v1/pods", labelSelector=f"shop={shop},app=web") == [
        f"{shop}@{cluster}/web" for cluster in ("dev", "prod", "staging")
    ]
    assert fleet.names(pods(shop)) == [
        f"{shop}/{n}" for n in ("web@dev", "db@prod", "web@prod", "web@staging")
    ]
    assert fleet.names(pods(f"{shop}@prod")) == [f"{shop}@prod/db", f"{shop}@prod/web"]
    assert fleet.names(f"/clusters/prod{pods(shop)}") == [f"{shop}/db", f"{shop}/web"]
    assert fleet.names("/api/v1/namespaces", fieldSelector=f"metadata.name={shop}") == [
        f"{shop}@{cluster}" for cluster in ("dev", "prod", "staging")
    ]
    for accept in "application/json", METADATA_LIST:
        items = fleet.get(pods(shop), accept)["items"]
        assert [item["metadata"]["annotations"][CLUSTER] for item in items] == [
            "dev",
            "prod",
            "prod",
            "staging",
        ]


def test_an_object_answers_to_either_spelling_with_the_first(fleet, shop):
    one = fleet.get(f"{pods(shop)}/web@prod")
    assert identity(one) == f"{shop}@prod/web"
    assert fleet.get(f"{pods(f'{shop}@prod')}/web") == one
    assert fleet.get(f"{pods(f'{shop}%40prod')}/web") == one
    assert fleet.ask(f"{pods(f'{shop}@prod')}/web@prod").status == 404


def test_a_name_without_a_cluster_gives_the_only_match_a_table_or_a_conflict(fleet, shop):
    assert identity(fleet.get(f"{pods(shop)}/db")) == f"{shop}@prod/db"
    table = fleet.get(f"{pods(shop)}/web", TABLE)
    assert [column["name"] for column in table["columnDefinitions"][:3]] == ["Name", "Cluster", "Ready"]
    assert [row["cells"][:2] for row in table["rows"]] == [
        ["web", "dev"],
        ["web", "prod"],
        ["web", "staging"],
    ]
    conflict = fleet.ask(f"{pods(shop)}/web")
    assert conflict.status == 409
    assert "dev, prod, staging" in conflict.body["message"]


def test_real_names_may_hold_an_at_sign_and_anything_else(fleet, clusters, namespace):
    roles = f"{RBAC}/namespaces/{namespace}/roles"
    names = ["pat@example.com", "pat@dev", 'q"\\ é<\t>']
    for name in names:
        clusters[0].request("POST", roles, {"metadata": {"name": name}})
    eventually(lambda: sorted(fleet.names(roles)) == sorted(f"{namespace}/{name}@prod" for name in names))
    qualified = roles.replace(namespace, f"{namespace}@prod")
    for path in f"{roles}/pat@example.com", f"{roles}/pat@example.com@prod", f"{qualified}/pat@example.com":
        assert fleet.get(path)["metadata"]["name"] == "pat@example.com"
    assert fleet.ask(f"{roles}/pat@dev").status == 404
    assert fleet.get(f"{roles}/pat@dev@prod") == fleet.get(f"{qualified}/pat@dev")
    assert fleet.names(qualified, fieldSelector="metadata.name=pat@dev") == [f"{namespace}@prod/pat@dev"]
    everywhere = f"metadata.name=pat@dev,metadata.namespace={namespace}@prod"
    assert fleet.names(f"{RBAC}/roles", fieldSelector=everywhere) == [f"{namespace}@prod/pat@dev"]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"fieldSelector": "metadata.name=web@dev"}, "web@dev"),
        ({"fieldSelector": "metadata.name!=web@dev"}, "db@prod web@prod web@staging"),
        ({"fieldSelector": "metadata.namespace=SHOP@prod"}, "db@prod web@prod"),
        ({"fieldSelector": "metadata.namespace!=SHOP@prod"}, "web@dev web@staging"),
        ({"fieldSelector": "spec.nodeName=node-1"}, "web@dev web@prod web@staging"),
        ({"fieldSelector": "spec.nodeName=node-1@prod"}, "web@prod"),
        ({"fieldSelector": "spec.nodeName!=node-1@prod"}, "web@dev db@prod web@staging"),
        ({"fieldSelector": "spec.nodeName=node-1@prod,metadata.name=web@dev"}, ""),
        ({"labelSelector": f"{CLUSTER}=staging"}, "web@staging"),
        ({"labelSelector": f"{CLUSTER} notin (prod),app=web"}, "web@dev web@staging"),
        (
            {"labelSelector": f"cluster.{CLUSTER.partition('/')[0]}/region=eu,app in (web,db)"},
            "db@prod web@prod web@staging",
        ),
        ({"labelSelector": "!cluster.kubebraid.io/env"}, "web@dev"),
    ],
    ids=str,
)
def test_selectors_reach_clusters_alike_in_lists_and_watches(fleet, clusters, shop, params, expected):
    params = {key: value.replace("SHOP", shop) for key, value in params.items()}
    expected = [f"{shop}/{name}" for name in expected.split()]
    listed = fleet.get(pods(shop), **params)
    assert [identity(item) for item in listed["items"]] == expected
    with fleet.watch(
        pods(shop), resourceVersion=listed["metadata"]["resourceVersion"], timeoutSeconds=1, **params
    ) as w:
        for cluster in clusters:
            cluster.request("DELETE", pods(shop))
        events = summary(w)
    assert sorted(name for kind, name in events if kind == "DELETED") == sorted(expected)


def test_an_unknown_cluster_is_named_not_taken_for_empty(fleet, shop):
    for path in pods(f"{shop}@nowhere"), f"/clusters/nowhere{pods(shop)}":
        answer = fleet.ask(path)
        assert answer.status == 404
        assert "no cluster 'nowhere'" in answer.body["message"]
    assert "no cluster matches" in fleet.ask(pods(shop), labelSelector=f"{CLUSTER}=nowhere").warnings


def test_an_object_cannot_claim_another_cluster(fleet, clusters, namespace):
    annotations = {CLUSTER: "prod", "kubebraid.io/removed": "cluster-left", "mine": "kept"}
    clusters[2].request("POST", maps(namespace), {"metadata": {"name": "liar", "annotations": annotations}})
    [item] = eventually(lambda: fleet.get(maps(namespace))["items"])
    assert item["metadata"]["annotations"] == {CLUSTER: "dev", "mine": "kept"}


def test_all_pages_of_a_list_belong_to_one_revision(fleet, clusters, namespace):
    for cluster in clusters:
        for name in "abc":
            add_map(cluster, namespace, name, {"v": "1"})
    eventually(lambda: len(fleet.names(maps(namespace))) == 9)
    whole, page = fleet.get(maps(namespace)), fleet.get(maps(namespace), limit=2)
    clusters[0].request("DELETE", f"{maps(namespace)}/b")
    clusters[1].request("PATCH", f"{maps(namespace)}/a", {"data": {"v": "2"}})
    add_map(clusters[1], namespace, "z")
    eventually(lambda: f"{namespace}/z@staging" in fleet.names(maps(namespace)))
    items, revision = page["items"], page["metadata"]["resourceVersion"]
    while token := page["metadata"].get("continue"):
        page = fleet.get(maps(namespace), limit=2, **{"continue": token})
        assert page["metadata"]["resourceVersion"] == revision
        items += page["items"]
    assert items == whole["items"]
    assert (
        fleet.get(maps(namespace), resourceVersion=revision, resourceVersionMatch="Exact")["items"] == items
    )


def test_leaving_a_selector_is_a_marked_delete_and_a_real_one_is_not(fleet, clusters, shop):
    with fleet.watch(pods(f"{shop}@prod"), labelSelector="app") as watch:
        watch.take(2)
        relabel(clusters[0], f"{pods(shop)}/web", app=None)
        clusters[0].request("DELETE", f"{pods(shop)}/db")
        deletes = (event["object"]["metadata"] for event in watch if event["type"] == "DELETED")
        left, deleted = next(deletes), next(deletes)
    assert (left["annotations"]["kubebraid.io/removed"], left["labels"]["app"]) == ("unselected", "web")
    assert deleted["annotations"] == {CLUSTER: "prod"}


def test_a_watch_ends_on_time_with_a_bookmark_that_can_be_resumed(fleet, clusters, shop):
    start = fleet.get(pods(shop))["metadata"]["resourceVersion"]
    quiet = {"labelSelector": "app=none", "allowWatchBookmarks": "true", "timeoutSeconds": 1}
    relabel(clusters[0], f"{pods(shop)}/web", touched="1")
    eventually(lambda: fleet.names(pods(shop), labelSelector="touched"))
    with fleet.watch(pods(shop), resourceVersion=start, **quiet) as watch:
        [bookmark] = watch
    reached = bookmark["object"]["metadata"]["resourceVersion"]
    assert (bookmark["type"], int(reached) > int(start)) == ("BOOKMARK", True)
    with fleet.watch(pods(shop), resourceVersion=reached) as watch:
        relabel(clusters[2], f"{pods(shop)}/web", touched="2")
        assert summary(watch.take(1)) == [("MODIFIED", f"{shop}/web@dev")]


@pytest.mark.parametrize("offset", [-(10**12), 1, 10**12])
def test_a_revision_that_was_never_issued_gets_410(fleet, shop, offset):
    revision = int(fleet.get(pods(shop))["metadata"]["resourceVersion"]) + offset
    with fleet.watch(pods(shop), resourceVersion=revision) as watch:
        [event] = watch
    assert (event["type"], event["object"]["code"], event["object"]["reason"]) == ("ERROR", 410, "Expired")


def test_a_stalled_watcher_misses_nothing_and_holds_up_nobody(fleet, clusters, namespace):
    add_map(clusters[0], namespace, "big", {"filler": "x" * 900_000})
    eventually(lambda: fleet.names(maps(namespace)))
    with fleet.watch(maps(namespace)) as stalled, fleet.watch(maps(namespace)) as lively:
        lively.take(1)
        for number in range(40):
            relabel(clusters[0], f"{maps(namespace)}/big", number=str(number))
            assert lively.take(1)[0]["object"]["metadata"]["labels"] == {"number": str(number)}
        numbers = [event["object"]["metadata"]["labels"]["number"] for event in stalled.take(41)[1:]]
    assert numbers == [str(number) for number in range(40)]
    clusters[0].request("DELETE", maps(namespace))


def test_many_clients_cost_a_member_one_watch(fleet, clusters, namespace):
    def open_watches():
        lines = clusters[1].request("GET", "/metrics", accept="text/plain").decode().splitlines()
        return [line for line in lines if line.startswith("apiserver_longrunning") and '"cronjobs"' in line]

    before = open_watches()
    with fleet.watch("/apis/batch/v1/cronjobs"), fleet.watch("/clusters/staging/apis/batch/v1/cronjobs"):
        assert open_watches() == before
    assert [line.split()[-1] for line in before] == ["1"]


def test_everything_but_health_needs_the_token_and_nothing_can_be_written(fleet, shop):
    for token in "", "Bearer", "Bearer wrong", f"Basic {fleet.token}", "Bearer é":
        for path in "/version", "/apis", pods(shop), "/clusters/prod/livez", "/clusters/nowhere/api":
            assert fleet.ask(path, headers={"Authorization": token}).status == 401
    for path in "/livez", "/readyz":
        assert fleet.ask(path, headers={"Authorization": ""})[:2] == (200, b"ok")
    for method in "POST", "PUT", "PATCH", "DELETE":
        for prefix in "", "/clusters/prod":
            assert fleet.ask(f"{prefix}{pods(shop)}/web", method=method).status == 403


def test_what_is_not_mirrored_says_how_to_add_it(fleet):
    answer = fleet.ask("/api/v1/secrets")
    assert (answer.status, "--resource default secrets" in answer.body["message"]) == (404, True)


def test_members_are_objects_that_selectors_apply_to(fleet):
    assert fleet.names(MEMBERS) == ["dev", "prod", "staging"]
    assert fleet.names(MEMBERS, labelSelector="region=eu") == ["prod", "staging"]
    assert fleet.get(f"{MEMBERS}/prod")["metadata"]["labels"] == {"env": "live", "region": "eu"}
    rows = [line.split()[:3] for line in fleet.kubectl("get", "members").stdout.splitlines()]
    assert rows == [
        ["NAME", "READY", "SYNCED"],
        *([name, "True", "True"] for name in ("dev", "prod", "staging")),
    ]


def test_a_live_read_has_the_members_own_version(fleet, clusters, namespace):
    created, live = add_map(clusters[0], namespace, "a", {"k": "v"}), {"Kubebraid-Live": "true"}
    del created["metadata"]["managedFields"]
    path = f"/clusters/prod{maps(namespace)}"
    assert fleet.ask(f"{path}/a", headers=live).body == created
    assert [item["metadata"] for item in fleet.ask(path, headers=live).body["items"]] == [created["metadata"]]
    assert fleet.ask(f"{path}/b", headers=live).status == 404
    assert fleet.ask(maps(namespace), headers=live).status == 400
    for params, count in (
        ({"labelSelector": "cluster.kubebraid.io/env=live"}, 1),
        ({"labelSelector": f"{CLUSTER}=dev"}, 0),
        ({"fieldSelector": "metadata.name!=a@dev"}, 1),
        ({"fieldSelector": "metadata.name!=a"}, 0),
    ):
        assert len(fleet.ask(maps(f"{namespace}@prod"), headers=live, **params).body["items"]) == count


def test_kubectl_is_told_that_it_may_read_and_not_write(fleet):
    asked = ["list pods -A", "get /version", "watch nodes", "delete pods", "* *"]
    answers = [fleet.kubectl("auth", "can-i", *question.split()).stdout.split()[0] for question in asked]
    assert answers == ["yes", "yes", "yes", "no", "no"]


def test_kubectl_follows_pods_in_all_clusters(fleet, clusters, shop):
    command = fleet.kubectl_command("get", "pods", "-A", "-w", "-l", f"shop={shop}", "--request-timeout=60s")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as kubectl:
        try:
            lines = [kubectl.stdout.readline().split() for _ in range(5)]
            add_pod(clusters[1], shop, "late", shop=shop)
            lines.append(kubectl.stdout.readline().split())
        finally:
            kubectl.kill()
    assert lines[0] == ["NAMESPACE", "NAME", "CLUSTER", "READY", "STATUS", "RESTARTS", "AGE"]
    assert [line[:5] for line in lines[4:]] == [
        [f"{shop}@staging", "web", "staging", "0/1", "Pending"],
        [f"{shop}@staging", "late", "staging", "0/1", "Pending"],
    ]


def test_kubectl_describes_waits_and_switches_context(fleet, clusters, shop):
    uid = fleet.get(f"{pods(shop)}/web@prod")["metadata"]["uid"]
    for cluster in clusters[:2]:
        involved = {"kind": "Pod", "namespace": shop, "name": "web", "uid": uid}
        event = {"metadata": {"name": "e"}, "involvedObject": involved, "message": f"seen-in-{cluster.name}"}
        cluster.request("POST", f"/api/v1/namespaces/{shop}/events", event)
    eventually(lambda: len(fleet.names(f"/api/v1/namespaces/{shop}/events")) == 2)
    described = fleet.kubectl("describe", "-n", shop, "pod/web@prod").stdout
    assert ("seen-in-prod" in described, "seen-in-staging" in described) == (True, False)

    command = fleet.kubectl_command(
        "wait", "-n", shop, "pod/web@dev", "--for=condition=Ready", "--timeout=30s"
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting:
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        clusters[2].request("PATCH", f"{pods(shop)}/web/status", ready)
        assert waiting.communicate()[0] == "pod/web@dev condition met\n"

    items = json.loads(fleet.kubectl("--context=prod", "get", "all", "-n", shop, "-o", "json").stdout)[
        "items"
    ]
    assert [identity(item) for item in items] == [f"{shop}/db", f"{shop}/web"]

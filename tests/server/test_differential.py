"""The same request to /clusters/NAME and to the member itself gives the same answer."""

import gzip
import json
import random
import re

import pytest

from tests.hubs import METADATA, METADATA_LIST, TABLE, Hub, Server, eventually
from tests.objects import add_map, add_pod, maps, pods, relabel
from tests.printers.real import sampled

VIEW = "/clusters/prod"
AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
# An API server adds these annotations when it converts a whole object, but not to its metadata alone.
CONVERTED = ("deprecated.daemonset.", "autoscaling.alpha.")
AGE = re.compile(r"\b(\d+[smhdy]){1,2}\b")


@pytest.fixture(scope="module")
def samples(clusters):
    return sampled(clusters[0])


@pytest.fixture(scope="module")
def hub(clusters, samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("differential")
    config = {
        "resources": ["*", {"name": "secrets", "secretValues": True}, *(_spelled(r) for r in samples[1])]
    }
    (folder / "config.json").write_text(json.dumps(config))
    with Hub(folder / "hub", clusters[0].kubeconfig, "--config", folder / "config.json") as hub:
        yield hub.wait_synced()


def _spelled(resource):
    return f"{resource.plural}.{resource.version}.{resource.group}"


@pytest.fixture(scope="module")
def real(clusters):
    return Server(clusters[0])


def comparable(value):
    """Less what a hub is known to change, and what the clock does."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {k: comparable(v) for k, v in value.items() if k not in ("managedFields", "remainingItemCount")}
    if "resourceVersion" in value:
        value["resourceVersion"] = bool(value["resourceVersion"])
    if value.pop("continue", None):
        value["continue"] = True
    if "cells" in value:
        value["cells"] = [AGE.sub("AGE", cell) if isinstance(cell, str) else cell for cell in value["cells"]]
    if "priority" in value and "jsonPath" not in value and isinstance(value.get("format"), str):
        del value["description"]
    for key in value.keys() & {"items", "rows"}:
        value[key] = value[key] or []
    if value.get("kind") == "PartialObjectMetadata":
        annotations = value["metadata"].get("annotations", {})
        value["metadata"]["annotations"] = {
            k: v for k, v in annotations.items() if not k.startswith(CONVERTED)
        }
    if value.get("kind") == "Status":
        return {key: value.get(key) for key in ("status", "code", "reason")}
    return value


@pytest.fixture
def same(hub, real):
    def check(path, accept="application/json", **params):
        theirs, ours = real.ask(path, accept, **params), hub.ask(VIEW + path, accept, **params)
        assert (ours.status, comparable(ours.body)) == (theirs.status, comparable(theirs.body)), (
            path,
            params,
        )
        return ours.body

    return check


@pytest.mark.parametrize("accept", ["application/json", METADATA_LIST, TABLE])
def test_every_resource_lists_the_same(same, samples, accept):
    namespace, resources = samples
    counts = []
    for resource in resources:
        if (resource.plural, accept) != ("ipaddresses", TABLE):  # its real rows have a cell too many
            body = same(resource.path(namespace), accept, labelSelector=f"sample-of={namespace}")
            counts.append(len(body.get("items") or body.get("rows") or ()))
    assert sum(counts) > 190


@pytest.mark.parametrize("accept", ["application/json", METADATA, TABLE])
def test_an_object_of_every_resource_gets_the_same(same, real, samples, accept):
    namespace, resources = samples
    compared = 0
    for resource in resources:
        items = real.get(resource.path(namespace), labelSelector=f"sample-of={namespace}")["items"]
        if items and resource.plural != "ipaddresses":
            same(resource.path(namespace, items[0]["metadata"]["name"]), accept)
            compared += 1
    assert compared > 45


@pytest.mark.parametrize("include", ["None", "Metadata", "Object", "Everything"])
def test_tables_include_objects_as_asked(same, samples, include):
    same(pods(samples[0]), TABLE, includeObject=include)


def test_status_subresource_and_version(same, real, samples):
    name = real.get(pods(samples[0]))["items"][0]["metadata"]["name"]
    assert same(f"{pods(samples[0])}/{name}/status")["metadata"]["name"] == name
    assert same(f"/api/v1/namespaces/{samples[0]}/status")["kind"] == "Namespace"
    assert same("/version")["major"] == "1"


def test_pages_hold_the_same_objects_in_the_same_order(hub, real, clusters, namespace):
    for suffix in "", "-a", "0":  # "-" sorts before "/", and "0" after it
        if suffix:
            clusters[0].request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace + suffix}})
        for name in "b", "a-b", "a.b", "a":
            add_map(clusters[0], namespace + suffix, name, paged=namespace)

    def pages(server, prefix, limit):
        params = {"limit": limit, "labelSelector": f"paged={namespace}"}
        while True:
            page = server.get(f"{prefix}/api/v1/configmaps", **params)
            yield from comparable(page["items"])
            if not (token := page["metadata"].get("continue")):
                return
            assert len(page["items"]) == limit
            params["continue"] = token

    eventually(lambda: len([*pages(hub, VIEW, 100)]) == 12)
    for limit in 1, 5, 12:
        assert [*pages(hub, VIEW, limit)] == [*pages(real, "", limit)]


@pytest.mark.parametrize(
    "params",
    [
        {"limit": "x"},
        {"limit": "-1"},
        {"limit": "2"},
        {"continue": "nonsense"},
        {"timeoutSeconds": "soon"},
        {"watch": "false"},
        {"resourceVersion": "0"},
        {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"},
        {"resourceVersion": "9" * 18},
        {"resourceVersionMatch": "Exact"},
        {"resourceVersion": "0", "resourceVersionMatch": "Exact"},
        {"resourceVersion": "1", "resourceVersionMatch": "Roughly"},
        {"sendInitialEvents": "true"},
        {"watch": "true", "sendInitialEvents": "true"},
        {"watch": "true", "resourceVersionMatch": "NotOlderThan"},
        {"fieldSelector": "spec.colour=red"},
        {"fieldSelector": "status.phase"},
        {"fieldSelector": "status.phase=a=b"},
        {"fieldSelector": r"metadata.name=a\b"},
        {"fieldSelector": r"metadata.name!=a\,b,,status.phase==Running"},
        {"fieldSelector": "status.phase!=Running,status.phase!=Pending"},
        {"fieldSelector": "spec.nodeName="},
        {"fieldSelector": "spec.hostNetwork=false,spec.restartPolicy=Always"},
        {"fieldSelector": "metadata.namespace=elsewhere"},
        {"fieldSelector": "metadata.name=a/b"},
    ],
    ids=str,
)
def test_list_options_mean_the_same(same, samples, params):
    same(pods(samples[0]), **params)


@pytest.mark.parametrize(
    ("path", "accept"),
    [
        ("/api/v1/namespaces/default/pods/absent", "application/json"),
        ("/api/v1/namespaces/absent/pods", "application/json"),
        ("/api/v1/namespaces/default/nodes", "application/json"),
        ("/api/v1/pods/web", "application/json"),
        ("/api/v1/gizmos", "application/json"),
        ("/api/v1/namespaces/default", "text/html"),
        ("/api/v1/namespaces/default", METADATA_LIST),
        ("/api/v1/namespaces/absent/pods", METADATA),
        ("/api/v1/namespaces/default", "application/json;as=Nothing;g=meta.k8s.io;v=v1, */*;q=0.5"),
        ("/api/v1/namespaces/default", f"application/json;q=0.8, {METADATA}"),
    ],
)
def test_paths_and_media_types_mean_the_same(same, path, accept):
    same(path, accept)


def test_not_found_reads_the_same(hub, real):
    for path in "/apis/apps/v1/namespaces/default/deployments/absent", "/api/v1/nodes/absent":
        assert hub.ask(VIEW + path).body == real.ask(path).body


def test_random_label_selectors_are_refused_or_matched_alike(same, hub, clusters, namespace):
    chance = random.Random(1)
    values = ["", "x", "y", "1", "20", "in"]
    for number in range(24):
        labels = {key: chance.choice(values) for key in chance.sample(["a", "b", "in", "x.io/c"], number % 4)}
        add_map(clusters[0], namespace, f"m{number}", **labels)
    eventually(lambda: len(hub.names(VIEW + maps(namespace))) == 24)

    def requirement():
        key, value, gap = (
            chance.choice(["a", "b", "in", "x.io/c"]),
            chance.choice(values),
            chance.choice(["", " "]),
        )
        listed = f",{gap}".join(chance.sample(values, chance.randrange(3)))
        members = f"{chance.choice(['in', 'notin'])}{gap}({listed})"
        comparison = f"{key}{gap}{chance.choice(['=', '==', '!=', '<', '>'])}{gap}{value}"
        return chance.choice([key, f"!{gap}{key}", f"{key} {members}", comparison, comparison])

    outcomes = set()
    for _ in range(400):
        selector = ",".join(requirement() for _ in range(chance.randint(1, 2)))
        if chance.random() < 0.4:
            at = chance.randrange(len(selector) + 1)
            selector = (
                selector[:at] + chance.choice([*"!=()<-_/. é", ""]) + selector[at + chance.randrange(2) :]
            )
        body = same(maps(namespace), labelSelector=selector)
        outcomes.add(body.get("code") or bool(body["items"]))
    assert outcomes == {400, True, False}


@pytest.mark.parametrize("accept", ["application/json", METADATA, TABLE])
@pytest.mark.parametrize(
    "selector", [{}, {"labelSelector": "app=web"}, {"fieldSelector": "status.phase=Pending"}]
)
def test_watches_report_the_same_events(hub, real, clusters, namespace, accept, selector):
    prod, path = clusters[0], pods(namespace)
    add_pod(prod, namespace, "old", app="web")
    eventually(lambda: hub.names(VIEW + path))
    versions = (
        real.get(path)["metadata"]["resourceVersion"],
        hub.get(VIEW + path)["metadata"]["resourceVersion"],
    )
    with hub.watch(VIEW + path, accept, resourceVersion=versions[1], **selector) as live:
        add_pod(prod, namespace, "a", app="db")
        for app in "web", "db", "web":
            relabel(prod, f"{path}/a", app=app)
        prod.request("PATCH", f"{path}/old/status", {"status": {"phase": "Running"}})
        prod.request("DELETE", f"{path}/a")
        add_pod(prod, namespace, "last", app="web")

        def until_last(watch):
            for event in watch:
                yield comparable(event)
                if '"last"' in json.dumps(event):
                    return

        with (
            real.watch(path, accept, resourceVersion=versions[0], **selector) as theirs,
            hub.watch(VIEW + path, accept, resourceVersion=versions[1], **selector) as replayed,
        ):
            expected = [*until_last(theirs)]
            assert [*until_last(live)] == expected
            assert [*until_last(replayed)] == expected
    assert {event["type"] for event in expected} == {"ADDED", "MODIFIED", "DELETED"}


@pytest.fixture(scope="module")
def streaming(control_plane, tmp_path_factory):
    """A member that can stream lists on any etcd, and its hub."""
    [cluster] = control_plane.start("uncached", flags=["--watch-cache=false"])
    for name in "a", "b":
        add_map(cluster, "default", name)
    with Hub(tmp_path_factory.mktemp("streaming") / "hub", cluster.kubeconfig, "--resource", "cm") as hub:
        yield Server(cluster), hub.wait_synced()
    cluster.stop()


@pytest.mark.parametrize("accept", ["application/json", METADATA, TABLE])
@pytest.mark.parametrize(
    ("params", "count"),
    [
        (
            {
                "sendInitialEvents": "true",
                "resourceVersionMatch": "NotOlderThan",
                "allowWatchBookmarks": "true",
            },
            3,
        ),
        ({"resourceVersion": "0"}, 2),
        ({"fieldSelector": "metadata.name=b"}, 1),
    ],
)
def test_watches_open_with_the_same_state(streaming, accept, params, count):
    real, hub = streaming
    with (
        real.watch(maps("default"), accept, **params) as theirs,
        hub.watch(f"/clusters/uncached{maps('default')}", accept, **params) as ours,
    ):
        assert comparable(ours.take(count)) == comparable(theirs.take(count))


def test_discovery_describes_each_resource_the_same(hub, real, samples):
    def aggregated(server, prefix):
        return {
            (group["metadata"].get("name"), version["version"], entry["resource"]): entry
            for root in ("/api", "/apis")
            for group in server.get(prefix + root, AGGREGATED)["items"]
            for version in group["versions"]
            for entry in version["resources"]
        }

    def facts(entry):
        varying = ("verbs", "subresources", "storageVersionHash", "responseKind")
        return {k: v for k, v in entry.items() if k not in varying}, entry.get("responseKind", {}).get("kind")

    theirs, ours = aggregated(real, ""), aggregated(hub, VIEW)
    assert {(r.group or None, r.version, r.plural) for r in samples[1]} <= ours.keys() <= theirs.keys()
    assert {key: facts(entry) for key, entry in ours.items()} == {key: facts(theirs[key]) for key in ours}
    for path in "/api/v1", "/apis/apps/v1":
        theirs = {entry["name"]: facts(entry) for entry in real.get(path)["resources"]}
        ours = {entry["name"]: facts(entry) for entry in hub.get(VIEW + path)["resources"]}
        assert len(ours) > 5
        assert ours == {name: theirs[name] for name in ours}
    assert hub.get(f"{VIEW}/apis/autoscaling") == real.get("/apis/autoscaling")
    groups = [
        {group["name"]: group for group in s.get(f"{p}/apis")["groups"]} for s, p in ((hub, VIEW), (real, ""))
    ]
    for name in {resource.group for resource in samples[1]} - {""}:
        assert groups[0][name] == groups[1][name]


def test_openapi_is_the_members(hub, real):
    for prefix in "", VIEW:
        url = hub.get(f"{prefix}/openapi/v3")["paths"]["apis/apps/v1"]["serverRelativeURL"]
        assert hub.get(prefix + url) == real.get("/openapi/v3/apis/apps/v1")
        assert "io.k8s.api.core.v1.Pod" in hub.get(f"{prefix}/openapi/v2")["definitions"]


def test_long_answers_are_gzipped_for_clients_that_ask(hub, clusters, namespace):
    for count, total in (1, 1), (3, 4):  # one reply, then a stream
        for number in range(count):
            add_map(clusters[0], namespace, f"m{total}-{number}", {"filler": "x" * 200_000})
        eventually(lambda total=total: len(hub.names(VIEW + maps(namespace))) == total)
        answer = hub.ask(VIEW + maps(namespace), headers={"Accept-Encoding": "gzip"})
        assert answer.headers["Content-Encoding"] == "gzip"
        assert json.loads(gzip.decompress(answer.body))["items"] == hub.get(VIEW + maps(namespace))["items"]

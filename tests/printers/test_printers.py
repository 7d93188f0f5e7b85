"""Our columns and cells against those of a real API server, for the same objects."""

import math
import random
import time

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebraid.kube.resources import Resource
from kubebraid.server.printers import METADATA_PRINTER, printer_for
from tests.printers.corpus import Sample, ago, conditions, custom, pods
from tests.printers.real import is_custom, sampled, stored
from tests.samples import discover

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
PODS = Resource("", "v1", "pods", "Pod", True)
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment", True)
NEW_YEAR = 1767225600  # 2026-01-01T00:00:00Z
LAST_DAY = {"creationTimestamp": "2025-12-31T00:00:00Z"}


@pytest.fixture
def cluster(clusters):
    return clusters[0]


def printer(resource):
    return printer_for(resource, custom.COLUMNS_BY_VERSION[resource.version] if is_custom(resource) else None)


def headings(columns):
    return [{**column, "description": bool(column["description"])} for column in columns]


def differences(cluster, resource, path, method="GET", body=None):
    """Where our rows differ from the server's. An age may be that of any moment during the request."""
    query = "includeObject=Object" + ("" if method == "GET" else "&dryRun=All")
    start = time.time()
    table = cluster.request(method, f"{path}?{query}", body, accept=TABLE)
    end = time.time()
    moments = [*(start + step / 2 for step in range(math.ceil((end - start) * 2))), end]
    ours, found = printer(resource), []
    assert table["rows"], f"there are no {resource.id} to compare"
    for row in table["rows"]:
        name, document = row["object"]["metadata"]["name"], stored(resource, row["object"])
        cells, row_conditions = zip(*(ours.row(document, name, now) for now in moments), strict=True)
        shown = row["cells"][: len(table["columnDefinitions"])]  # an IPAddress has one cell too many
        for column, real, *candidates in zip(ours.columns, shown, *cells, strict=True):
            if msgspec.json.encode(real) not in map(msgspec.json.encode, candidates):
                found.append(f"{resource.id} {name}, {column['name']}: {candidates[0]!r}, not {real!r}")
        assert row_conditions[0] == row.get("conditions")
    return found


def test_every_resource_has_the_columns_of_a_real_server(cluster):
    namespace, resources = sampled(cluster)
    assert len(resources) > 60
    for resource in resources:
        real = cluster.request("GET", resource.path(namespace), accept=TABLE)["columnDefinitions"]
        expected = [{**column, "description": True} for column in real]
        assert headings(printer(resource).columns) == expected, resource.id


def test_every_sample_has_the_cells_of_a_real_server(cluster):
    namespace, resources = sampled(cluster)
    found = [
        difference
        for resource in resources
        if resource.plural != "limitranges"  # one would bind the other samples; it has the default table
        for difference in differences(cluster, resource, resource.path(namespace))
    ]
    assert not found, "\n".join(found)


def addresses(*numbers):
    return [{"ip": f"192.0.2.{number}"} for number in numbers]


def annotated(key, value="true"):
    return {"annotations": {key: value}}


STORAGE_CLASSES = "storage.k8s.io/v1/storageclasses"
EXTERNAL = {"ports": [{"port": 80}], "externalIPs": ["192.0.2.2", "192.0.2.1"]}


@pytest.mark.parametrize(
    "sample",
    [
        Sample(
            STORAGE_CLASSES,
            "default",
            provisioner="a",
            metadata=annotated("storageclass.kubernetes.io/is-default-class"),
        ),
        Sample(
            STORAGE_CLASSES,
            "beta",
            provisioner="a",
            metadata=annotated("storageclass.beta.kubernetes.io/is-default-class"),
        ),
        Sample(
            STORAGE_CLASSES,
            "former",
            provisioner="a",
            metadata=annotated("storageclass.kubernetes.io/is-default-class", "false"),
        ),
        Sample(
            "storage.k8s.io/v1/volumeattributesclasses",
            "default",
            driverName="a",
            parameters={"a": "b"},
            metadata=annotated("volumeattributesclass.alpha.kubernetes.io/is-default-class"),
        ),
        Sample(
            "networking.k8s.io/v1/ingressclasses",
            "default",
            spec={"controller": "samples.test/edge"},
            metadata=annotated("ingressclass.kubernetes.io/is-default-class"),
        ),
        Sample("scheduling.k8s.io/v1/priorityclasses", "default", value=1, globalDefault=True),
        Sample("v1/services", "external", spec=EXTERNAL),
        Sample("v1/services", "balanced", spec={**EXTERNAL, "type": "LoadBalancer"}),
        Sample("v1/endpoints", "portless", subsets=[{"addresses": addresses(1, 2, 3, 4)}]),
        Sample(
            "v1/endpoints", "unready", subsets=[{"notReadyAddresses": addresses(1), "ports": [{"port": 80}]}]
        ),
        Sample(
            "v1/endpoints",
            "many",
            subsets=[
                {"addresses": [{"ip": "2001:db8::1"}], "ports": [{"port": 80}]},
                {"addresses": addresses(1, 2), "ports": [{"name": "a", "port": 1}, {"name": "b", "port": 2}]},
            ],
        ),
        Sample(
            "apiregistration.k8s.io/v1/apiservices",
            "v1.remote.samples.test",
            spec={
                "group": "remote.samples.test",
                "version": "v1",
                "groupPriorityMinimum": 1,
                "versionPriority": 1,
                "service": {"namespace": "shop", "name": "api"},
            },
        ),
    ],
    ids=lambda sample: f"{sample.resource}/{sample.name}",
)
def test_an_object_that_would_disturb_a_cluster_has_the_cells_of_a_dry_run(cluster, sample):
    resource = discover(cluster, sample.resource)
    assert differences(cluster, resource, resource.path("default"), "POST", sample.manifest(resource)) == []


def test_an_unavailable_api_service_shows_why(cluster):
    resource = discover(cluster, "apiregistration.k8s.io/v1/apiservices")
    status = {"conditions": [{"type": "Available", "status": "False", "reason": "MissingEndpoints"}]}
    document = msgspec.json.encode({"status": status})
    assert printer(resource).row(document, "v1.apps", NEW_YEAR)[0][2] == "False (MissingEndpoints)"


def test_a_signed_request_is_issued(cluster):
    namespace, _ = sampled(cluster)
    resource = discover(cluster, "certificates.k8s.io/v1/certificatesigningrequests")
    path = resource.path(name=f"{namespace}-approved", subresource="status")
    assert differences(cluster, resource, path, "PATCH", {"status": {"certificate": cluster.ca_pem}}) == []


def random_state(chance):
    history = {
        "restarts": chance.choice([0, 0, 1, 7]),
        "restarted": chance.choice([None, ago(minutes=chance.randrange(10, 9000))]),
        "ready": chance.random() < 0.7,
    }
    return chance.choice(
        [
            pods.running(**history),
            pods.running(**history),
            pods.state(running={}, **history),
            pods.state(**history),
            pods.waiting(chance.choice(["", "PodInitializing", "CrashLoopBackOff"]), **history),
            pods.ended(0, "Completed", **history),
            pods.ended(0, "Completed", **history),
            pods.ended(chance.randrange(3), chance.choice(["", "Error"]), chance.choice([0, 9]), **history),
        ]
    )


def test_pods_in_random_states_have_the_cells_of_a_real_server(cluster, namespace):
    chance, blank = random.Random(0), pods.state()
    shapes = [
        pods.pod("plain", "Pending", *[blank] * 3),
        pods.pod("with-init", "Pending", *[blank] * 3, init=[blank] * 3, sidecars=[0, 2]),
    ]
    for shape in shapes:
        cluster.request("POST", PODS.path(namespace), shape.manifest(PODS))
        for _ in range(150):
            init_count = chance.randint(0, len(shape.fields["spec"]["initContainers"]))
            status = {
                "phase": chance.choice(["Pending", "Running", "Succeeded", "Failed"]),
                "reason": chance.choice(["", "", "Evicted", "Completed"]),
                "conditions": conditions(Initialized=chance.random() < 0.5, Ready=chance.random() < 0.5),
                "initContainerStatuses": pods.statuses(
                    "init", [random_state(chance) for _ in range(init_count)]
                ),
                "containerStatuses": pods.statuses(
                    "main", [random_state(chance) for _ in range(chance.randint(0, 3))]
                ),
            }
            path = PODS.path(namespace, shape.name, "status")
            assert differences(cluster, PODS, path, "PATCH", {"status": status}) == [], status


def test_metadata_alone_gives_name_and_age():
    assert [column["name"] for column in METADATA_PRINTER.columns] == ["Name", "Age"]
    document = msgspec.json.encode({"metadata": LAST_DAY})
    assert METADATA_PRINTER.row(document, "web@prod", NEW_YEAR) == (["web@prod", "24h"], None)


def test_a_kind_from_an_aggregated_server_gets_the_default_table():
    unknown = printer_for(Resource("metrics.test", "v1", "pods", "PodMetrics", True), None)
    document = msgspec.json.encode({"metadata": LAST_DAY})
    assert unknown.row(document, "web", NEW_YEAR) == (["web", "2025-12-31T00:00:00Z"], None)


def test_an_odd_value_costs_only_its_own_cell():
    odd = {
        "metadata": LAST_DAY,
        "spec": {"replicas": 3, "template": 7},
        "status": {"updatedReplicas": "many"},
    }
    cells, _ = printer(DEPLOYMENTS).row(msgspec.json.encode(odd), "web", NEW_YEAR)
    assert cells == ["web", "0/3", "<unknown>", 0, "24h", "", "", ""]


def test_an_odd_pod_keeps_its_name_and_age():
    cells, _ = printer(PODS).row(msgspec.json.encode({"metadata": LAST_DAY, "status": []}), "web", NEW_YEAR)
    assert cells == ["web", *["<unknown>"] * 3, "24h", *["<unknown>"] * 4]


def places(value):
    """Every container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def assert_printable(ours, document):
    cells, _ = ours.row(document, "odd", NEW_YEAR)
    assert "odd" in cells
    assert len(cells) == len(ours.columns)
    assert all(cell is None or isinstance(cell, str | int | float) for cell in cells), cells
    msgspec.json.encode(cells)


def test_no_wrong_type_anywhere_in_a_sample_breaks_its_row(cluster):
    namespace, resources = sampled(cluster)
    for resource in resources:
        ours = printer(resource)
        items = cluster.request("GET", resource.path(namespace))["items"]
        documents = sorted((stored(resource, item) for item in items), key=len)
        for document in [each for each in documents if len(each) < 3000][-2:]:
            item = msgspec.json.decode(document)
            for container, key in list(places(item)):
                original = container[key]
                for container[key] in (None, "?", 10**30, [[None]], {"?": {}}):
                    assert_printable(ours, msgspec.json.encode(item))
                container[key] = original


@pytest.mark.parametrize(
    "document",
    [
        b"",
        b"null",
        b"[]",
        b'{"spec":',
        b'{"spec":{"replicas":1e999,"value":1e999}}',
        b'{"spec":{"nodeName":"\xff","value":"\\ud800"}}',
        b'{"spec":{"value":' + b"[" * 100_000,
    ],
    ids=range(7),
)
def test_a_document_that_cannot_be_read_still_has_a_row(document):
    for ours in (printer(PODS), printer(DEPLOYMENTS), printer_for(PODS, custom.COLUMNS)):
        assert_printable(ours, document)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.lists(st.sampled_from([*".[]()?@*:,'\"\\=<!- 01", "spec", "parts", "[?(", ")]", "..", "true"])).map(
        "".join
    )
)
def test_no_path_in_a_crd_breaks_a_row(path):
    ours = printer_for(PODS, [{"name": "Odd", "type": "string", "jsonPath": f".{path}"}])
    assert_printable(ours, b'{"spec":{"parts":[{"spec":1},[true],null,"a"]},"parts":[0]}')

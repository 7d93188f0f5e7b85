"""Our selectable fields against what a real API server accepts and matches."""

from contextlib import closing
from http.client import HTTPSConnection
from urllib.parse import urlencode

import pytest

from kubebraid.kube.fields import path_reader, projection, selectable_fields
from tests.printers.corpus import custom
from tests.printers.real import is_custom, sampled, stored
from tests.samples import LABEL

# Names that are not the path of a field, and fields that some document or version says are selectable.
LIKELY = {
    "spec.host",
    "spec.hostNetwork",
    "spec.nodeName",
    "spec.unschedulable",
    "status.podIPs",
    "status.phase",
    "status.replicas",
    "status.successful",
    "source",
    "reportingComponent",
    "type",
    "name",
}


def fields_of(resource):
    return selectable_fields(resource, custom.SELECTABLE if is_custom(resource) else ())


def select(cluster, namespace, resource, selector=""):
    query = urlencode({"labelSelector": f"{LABEL}={namespace}", "fieldSelector": selector})
    return cluster.request("GET", f"{resource.path(namespace)}?{query}")["items"]


def scalar_paths(value, prefix=""):
    for key, member in value.items():
        if isinstance(member, dict) and key != "metadata" and prefix.count(".") < 2:
            yield from scalar_paths(member, f"{prefix}{key}.")
        elif isinstance(member, str | int):
            yield prefix + key


@pytest.fixture
def accepted(clusters):
    """Whether the server takes a field. One connection, since there are over a thousand to ask about."""
    cluster = clusters[0]
    connection = HTTPSConnection("127.0.0.1", cluster.port, timeout=60, context=cluster.ssl_context)

    def ask(resource, name):
        query = urlencode({"fieldSelector": f"{name}=nothing", "resourceVersion": 0})
        connection.request(
            "GET", f"{resource.path()}?{query}", headers={"Authorization": f"Bearer {cluster.token}"}
        )
        response = connection.getresponse()
        answer = response.read()
        assert response.status in (200, 400), answer
        return response.status == 200

    with closing(connection):
        yield ask


def test_the_selectable_fields_are_those_that_a_real_server_accepts(clusters, accepted):
    cluster = clusters[0]
    namespace, resources = sampled(cluster)
    for resource in resources:
        items = select(cluster, namespace, resource)
        candidates = (
            {path for item in items for path in scalar_paths(item)} | LIKELY | set(fields_of(resource))
        )
        assert {name for name in candidates if accepted(resource, name)} == set(fields_of(resource)), (
            resource.id
        )


def test_each_field_selects_the_objects_that_a_real_server_selects(clusters):
    cluster = clusters[0]
    namespace, resources = sampled(cluster)
    for resource in filter(fields_of, resources):
        items = select(cluster, namespace, resource)
        documents = {item["metadata"]["name"]: stored(resource, item) for item in items}
        assert documents, f"there are no samples of {resource.id}"
        for name, field in fields_of(resource).items():
            values = {key: field.read(document) for key, document in documents.items()}
            for wanted in {*values.values(), ""}:
                real = {
                    item["metadata"]["name"]
                    for item in select(cluster, namespace, resource, f"{name}={wanted}")
                }
                assert {key for key in values if values[key] == wanted} == real, (resource.id, name, wanted)
            if field.verbatim:
                assert all(f'"{value}"'.encode() in documents[key] for key, value in values.items() if value)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (b'{"a":{"b.c":"x\\u0026y"}}', "x&y"),
        (b'{"a":{"b.c":false}}', "false"),
        (b'{"a":{"b.c":-12}}', "-12"),
        (b'{"a":{"b.c":null}}', ""),
        (b'{"a":{"b.c":{"d":1}}}', ""),
        (b'{"a":[{"b.c":"x"}]}', ""),
        (b'{"a":"b.c"}', ""),
        (b'{"a":null}', ""),
        (b'{"a":{"b.c":"\xff"}}', ""),
        (b'{"a":', ""),
        (b"[]", ""),
    ],
)
def test_a_path_reads_as_text_whatever_the_document_holds(document, expected):
    assert path_reader(["a", "b.c"])(document) == expected


def test_a_very_long_path_is_read():
    assert path_reader(["a"] * 400)(b'{"a":' * 400 + b"1" + b"}" * 400) == "1"


def test_a_projection_skips_what_no_path_leads_to():
    decode = projection([("a", "b"), ("c",), ("c", "d")])
    assert decode(b'{"a":[{"b":1,"x":2}],"c":{"x":3},"x":4}') == {"a": [{"b": 1}], "c": {"x": 3}}

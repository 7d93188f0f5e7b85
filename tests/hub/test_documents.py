"""Objects come back as they went in."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebraid.hub.config import Rule
from kubebraid.hub.documents import Intake, Item, Spelling, dresser
from kubebraid.hub.packing import Packer
from kubebraid.kube.resources import Resource

THINGS = Resource("x.io", "v1", "things", "Th%ing", True)
text = st.text(max_size=6)
names = text.filter(lambda name: name and "/" not in name)
values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)
strings = st.dictionaries(text, text, min_size=1, max_size=2)
metadata = st.fixed_dictionaries(
    {"name": names, "uid": text},
    optional={"namespace": names, "annotations": strings, "labels": strings, "x": values},
)


def through(thing, spelling=Spelling.PLAIN, **rule):
    item = msgspec.json.decode(json.dumps(thing, separators=(",", ":")), type=Item)
    seen = Intake(THINGS, Rule("things", **rule), "prod").observe(item)
    return json.loads(dresser(spelling, "x.io/v1", THINGS.kind)(seen.key, 7, seen.document))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.dictionaries(text, values, max_size=3), metadata)
def test_any_object_comes_back_apart_from_its_identity(content, metadata):
    thing = content | {"apiVersion": "x.io/v1", "kind": THINGS.kind, "metadata": metadata}
    assert through(thing) == thing | {"metadata": metadata | {"resourceVersion": "7"}}
    for spelling, key in (
        (Spelling.NAME, "name"),
        (Spelling.NAMESPACE, "namespace" if "namespace" in metadata else "name"),
    ):
        annotations = metadata.get("annotations", {}) | {"kubebraid.io/cluster": "prod"}
        changed = {"resourceVersion": "7", key: f"{metadata[key]}@prod", "annotations": annotations}
        assert through(thing, spelling) == thing | {"metadata": metadata | changed}


def test_pruning_follows_paths_and_passes_over_what_does_not_fit():
    thing = {
        "metadata": {
            "name": "a",
            "uid": "u",
            "annotations": {"x.io/y": "1", "z": "2"},
            "managedFields": [{}],
        },
        "spec": {"items": [{"a": 1, "b": 2}, 3, {"b": 4}], "text": "t"},
    }
    pruned = through(
        thing, prune=("metadata.annotations['x.io/y']", "spec.items[].a", "spec.text.a", "status.x")
    )
    assert pruned["metadata"] == {"name": "a", "uid": "u", "resourceVersion": "7", "annotations": {"z": "2"}}
    assert pruned["spec"] == {"items": [{"b": 2}, 3, {"b": 4}], "text": "t"}


@pytest.mark.parametrize(
    "metadata", [None, {}, {"name": "a/b"}, {"name": 1}, {"name": "a", "labels": {"a": 1}}]
)
def test_a_malformed_object_is_refused(metadata):
    with pytest.raises(ValueError, match=r"Expected|not a valid name"):
        through({"metadata": metadata})


def test_bodies_shrink_once_trained_and_all_stay_readable_from_the_notes():
    documents = [
        json.dumps({f"field-{k}": f"{k * 7919}" for k in range(60)} | {"n": n}).encode() for n in range(5000)
    ]
    packer = Packer({})
    bodies = [packer.pack(document) for document in documents]
    assert len(bodies[-1]) < len(bodies[0]) / 4
    assert len(packer.unsaved) == 2
    assert [*map(Packer(packer.unsaved).unpack, bodies)] == documents

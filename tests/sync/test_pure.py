"""Names, patches and CRDs, without a cluster."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebraid.controllers.sync import fields, super_name
from kubebraid.controllers.sync.definitions import published
from kubebraid.kube.patches import merge_patch, same
from tests.sync.support import crd, version, webhook

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
keys = st.sampled_from("abc")
values = st.recursive(
    st.integers(0, 2) | st.booleans() | st.just("x"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
    max_leaves=8,
)
documents = st.dictionaries(keys, values)


def test_a_name_is_readable_and_never_changes():
    assert super_name("team-a", "shop") == "team-a-shop-n2xo5eo7voriyo7k"


@seeded
@given(st.text(min_size=1, max_size=70), st.text(min_size=1, max_size=260))
def test_any_name_maps_to_a_dns_label(tenant, name):
    assert re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", super_name(tenant, name))


def test_names_that_read_alike_stay_apart():
    pairs = [("a-b", "c"), ("a", "b-c"), ("a", "b.c"), ("A", "b-c"), ("ab", "c"), ("a", "bc")]
    pairs += [("t" * 63, "n" * 62 + last) for last in "12"]
    assert len({super_name(*pair) for pair in pairs}) == len(pairs)
    assert super_name("t" * 63, "shop").startswith("t" * 41 + "-shop-")


@seeded
@given(documents, documents)
def test_a_patch_takes_a_copy_from_one_content_to_the_next_and_then_is_empty(old, new):
    patched = merge_patch(old, fields.difference(new, old, fields.outline(old)))
    assert same(patched, new)
    assert fields.difference(new, patched, fields.outline(new)) == {}


def test_defaults_and_other_parties_keys_are_no_difference():
    wanted = {"spec": {"ports": [{"port": 1}], "size": 1}}
    current = {"spec": {"ports": [{"port": 1, "protocol": "TCP"}], "size": 1, "node": "n"}, "more": 1}
    assert fields.difference(wanted, current, fields.outline(wanted)) == {}
    assert fields.difference({"spec": {"ports": [{}]}}, current, fields.outline(wanted)) == {
        "spec": {"ports": [{}], "size": None}
    }


def test_emptying_a_map_leaves_the_keys_of_others():
    last = fields.outline({"data": {"mine": "1"}})
    assert fields.difference({}, {"data": {"mine": "1", "theirs": "2"}}, last) == {"data": {"mine": None}}
    assert fields.difference({}, {"data": {"mine": "1"}}, last) == {"data": None}


def test_an_outline_holds_no_values_and_stays_small():
    assert "hunter2" not in fields.outline({"data": {"password": "hunter2"}, "list": ["hunter2"]})
    huge = {"data": {f"key-{n}": "" for n in range(20_000)}, "metadata": {"labels": {"a": "b"}}}
    assert json.loads(fields.outline(huge)) == {"data": 0, "metadata": {"labels": {"a": 0}}}
    smaller = huge | {"data": {k: v for k, v in huge["data"].items() if k != "key-7"}}
    assert fields.difference(smaller, huge, fields.outline(huge)) == {"data": {"key-7": None}}


@pytest.mark.parametrize(
    ("address", "versions"),
    [
        ({"service": {"namespace": "ops", "name": "convert"}}, ["v2"]),
        ({"url": "https://convert.ops.svc:8443/"}, ["v2"]),
        ({"url": "https://convert.ops.svc.cluster.local./"}, ["v2"]),
        ({"url": "https://localhost/"}, ["v2"]),
        ({"url": "https://[::1]:1/"}, ["v2"]),
        ({"url": "https://convert.example.com/"}, ["v1", "v2"]),
    ],
)
def test_a_webhook_inside_the_super_cluster_leaves_the_storage_version(address, versions):
    both = version("v1", storage=False), version("v2")
    spec = published(crd("widgets.example.com", *both, conversion=webhook(**address)))
    assert [each["name"] for each in spec["versions"]] == versions
    assert spec["conversion"]["strategy"] == ("None" if len(versions) == 1 else "Webhook")

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebraid.client.contexts import choose, derive_name
from kubebraid.client.kubeconfig import Context, Kubeconfig

ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"


def chosen(contexts, globs=(), current=""):
    return [[each.name for each in group] for group in choose(Kubeconfig(contexts, current), globs)]


def test_contexts_of_one_cluster_entry_are_one_group_with_the_best_first():
    contexts = [
        Context("broken", "a", problem="no user"),
        Context("other", "b"),
        Context("narrow", "a", "shop"),
        Context("wide", "a"),
    ]
    assert chosen(contexts, current="broken") == [["wide", "narrow", "broken"], ["other"]]
    assert chosen(contexts, current="narrow") == [["narrow", "wide", "broken"], ["other"]]


def test_contexts_that_name_no_cluster_stay_apart():
    assert chosen([Context("a"), Context("b"), Context("c", "a")]) == [["a"], ["b"], ["c"]]


def test_globs_cross_slashes_and_an_exact_name_always_matches():
    contexts = [Context(name, name) for name in (ARN, "Prod", "lab[1]")]
    assert chosen(contexts, ["*prod", "lab[1]"]) == [[ARN], ["lab[1]"]]
    assert chosen(contexts, ["prod"]) == []


@pytest.mark.parametrize(
    ("context", "names"),
    [
        ("kind-dev", ["kind-dev", "kind-dev-2", "kind-dev-3"]),
        ("Prod_EU.example", ["Prod_EU.example"]),
        (ARN, ["prod", "prod-eu-west-1", "prod-111122223333", "prod-eu-west-1-111122223333", "prod-2"]),
        ("arn:aws-us-gov:eks:us-gov-west-1:1:cluster/a_b", ["a_b"]),
        ("gke_shop-123_europe-west1-b_web", ["web", "web-shop-123", "web-europe-west1-b"]),
        ("connectgateway_shop_global_edge", ["edge"]),
        ("admin@kubernetes", ["kubernetes", "kubernetes-admin"]),
        ("pat@example.com@web.us-east-1.eksctl.io", ["web", "web-us-east-1"]),
        ("default/api-ocp-example-com:6443/kube:admin", ["ocp-example-com"]),
        ("my cluster (old)", ["my-cluster-old"]),
        ("fleet", ["fleet-2"]),
        ("writable@fleet", ["fleet-2"]),
        ("本番", ["cluster", "cluster-2"]),
    ],
)
def test_names_are_short_and_namesakes_get_telling_qualifiers(context, names):
    taken = []
    for _ in names:
        taken.append(derive_name(context, taken))
    assert taken == names


def test_the_manuals_names_are_the_derived_ones():
    manual = (Path(__file__).parents[2] / "docs/kubeconfig.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \| `(\S+)` \|$", manual, re.MULTILINE)
    assert rows
    for context, name, second in rows:
        assert (derive_name(context, ()), derive_name(context, [name])) == (name, second)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text() | st.text("ab-._@/:", min_size=55, max_size=90))
def test_any_context_gets_a_label_value_of_its_own(context):
    taken = set()
    for _ in range(4):
        name = derive_name(context, taken)
        assert re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", name, re.ASCII)
        assert name not in taken
        taken.add(name)

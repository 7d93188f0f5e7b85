import json

import pytest

from kubebraid.hub.config import Config, Policy, Rule, parse_retention, parse_size
from kubebraid.hub.config_file import ConfigError, read_config
from kubebraid.kube.resources import Resource

SAMPLE = """\
# what to mirror
resources:
  - default
  - &narrow
    name: pods
    namespaces: [no, 2024]
    metadataOnly: true
  - <<: *narrow
    name: configmaps
exclude:
clusters:
  - context: prod
    labels: {release: 1.10, gpu: true}
"""


def resource(name, *short_names, version="v1", verbs=("list", "watch")):
    plural, _, group = name.partition(".")
    return Resource(group, version, plural, plural[:-1].title(), True, plural[:-1], short_names, verbs=verbs)


DISCOVERED = (
    resource("pods", "po"),
    resource("services", "svc"),
    resource("secrets"),
    resource("events"),
    resource("deployments.apps", "deploy"),
    resource("events.events.k8s.io"),
    resource("pods.metrics.k8s.io", verbs=("list",)),
    resource("services.serving.knative.dev", "ksvc"),
    resource("workflows.argoproj.io", "wf", version="v2"),
    resource("workflows.argoproj.io", "wf"),
    resource("workflows.example.com"),
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "hub.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(tmp_path / "hub.yaml")

    return read


def test_scalars_stay_text_and_anchors_merge(read):
    config = read(SAMPLE)
    narrow = {"namespaces": ("no", "2024"), "metadata_only": True}
    assert config.resources == ("default", Rule("pods", **narrow), Rule("configmaps", **narrow))
    assert config.clusters[0].labels == {"release": "1.10", "gpu": "true"}


def test_a_file_reads_the_same_however_it_was_saved(read):
    for saved in (
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        f"---\n{SAMPLE}",
    ):
        assert read(saved) == read(SAMPLE)
    as_json = json.dumps({"resources": [{"name": "pods", "metadataOnly": True}]}, indent="\t")
    assert read(json.dumps({"clusters": [{"context": "🚀"}]})).clusters[0].context == "🚀"
    assert read(as_json) == Config((Rule("pods", metadata_only=True),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nresouces: []", ":2: unknown key 'resouces'; did you mean 'resources'?"),
        (
            "resources:\n- pods\n- name: cm\n  label_selector: a",
            ":4: unknown key 'label_selector'; did you mean 'labelSelector'?",
        ),
        (
            "clusters:\n- context: a\n  zzz: b",
            ":3: unknown key 'zzz'; the keys here are context, name, labels",
        ),
        ("resources: pods", ":1: resources: expected `list`, got `text`"),
        ("resources:\n- namespaces: [a]", ":2: resources: mapping missing required field `name`"),
        ("resources:\n- name: po\n  metadataOnly: maybe", ":3: metadataOnly: expected `true or false`"),
        ("resources:\n- name: po\n\n  labelSelector: a b", ":4: labelSelector: invalid label selector"),
        ("resources:\n- name: po\n  prune: [a..b]", ":3: prune: 'a..b' is not a path"),
        (
            "resources:\n- name: po\n  prune: [metadata]",
            ":3: prune: metadata is needed to identify",
        ),
        ("resources:\n- name: po\n  namespaces: [a/b]", ":3: namespaces: 'a/b' is not a valid namespace"),
        (
            "resources:\n- name: '*'\n  secretValues: true",
            ":3: secretValues: only an entry that names secrets",
        ),
        ("clusters:\n- context: a\n  name: a@b", ":3: name: 'a@b' cannot name a cluster"),
        ("clusters:\n- context: a\n  labels: {x.io/a: b}", ":3: labels: x.io/a=b is not a valid label"),
        (
            "clusters: [{context: a, name: x}, {context: b, name: x}]",
            ":1: clusters: two entries have the name",
        ),
        ("\nresources:\n- pods, nodes", ":2: resources: 'pods, nodes' is not one resource's name"),
        ("resources:\n\t- pods", ":2: YAML is indented with spaces"),
        ("retention: !!bool maybe", ": cannot be read"),
        ("retention: 24", ":1: retention: '24' is not a duration"),
        ("exclude: [a]\nexclude: [b]", ":2: 'exclude' is given twice"),
        ("resources:\n- *.argoproj.io", ":2: a glob that starts with * needs quotes"),
        ("resources: [a\n", ":2: expected ',' or ']'"),
        ("- pods", ":1: the file: expected `mapping`, got `list`"),
        ("# nothing yet", ": the file is empty"),
        (b"resources: [\xff]", ": cannot be read: unacceptable character"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, content, message):
    with pytest.raises(ConfigError) as refusal:
        read(content)
    assert f"hub.yaml{message}" in str(refusal.value)


@pytest.mark.parametrize(
    ("spellings", "exclude", "expected"),
    [
        ("default", "", "v1/pods apps/v1/deployments v1/services"),
        ("po Deployment deploy.apps svc", "", "v1/pods apps/v1/deployments v1/services"),
        ("services events", "", "v1/services v1/events"),
        ("secrets", "", "v1/secrets"),
        ("se*", "", "v1/services serving.knative.dev/v1/services"),
        ("*.argoproj.io", "", "argoproj.io/v2/workflows"),
        ("wf.v1.argoproj.io", "", "argoproj.io/v1/workflows"),
        ("workflows", "", "argoproj.io/v2/workflows example.com/v1/workflows"),
        ("*", "events workflows services.", "v1/pods apps/v1/deployments serving.knative.dev/v1/services"),
        ("pods.metrics.k8s.io nonsense", "", ""),
    ],
)
def test_spellings_choose_resources(spellings, exclude, expected):
    policy = Policy.of(Config(tuple(spellings.split()), tuple(exclude.split())))
    assert [chosen.id for chosen in policy.choose(DISCOVERED)] == expected.split()


def test_the_most_specific_rule_applies_and_the_command_line_lifts_none():
    config = Config((Rule("*", metadata_only=True), "default", Rule("po", label_selector="a")))
    for policy in Policy.of(config), Policy.of(config, ("pods", "events", "svc")):
        pods, services, _, events = (policy.rule_for(each) for each in DISCOVERED[:4])
        assert (pods.label_selector, pods.metadata_only) == ("a", False)
        assert (services.metadata_only, events.metadata_only) == (False, True)


def test_durations_and_sizes():
    assert [parse_retention(text) for text in ("90s", "1h30m", "1.5d")] == [90, 5400, 129600]
    assert [parse_size(text) for text in ("500", "2Ki", "1.5G", "8 GiB")] == [500, 2048, 15 * 10**8, 8 << 30]

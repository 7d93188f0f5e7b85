import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.pretty import pretty_repr

from kubebraid.client import kubeconfig
from kubebraid.client.errors import KubeconfigError
from kubebraid.client.kubeconfig import default_paths, load
from kubebraid.testing import find_binary
from tests.client.mocks import b64, document, load_context

SERVER = {"server": "https://127.0.0.1:6443"}
EXEC = {"apiVersion": "client.authentication.k8s.io/v1", "command": "login"}
CLEAN = """\
apiVersion: v1
kind: Config
current-context: café
clusters:
- name: café
  cluster:
    server: https://127.0.0.1:6443
    certificate-authority-data: YXV0aG9yaXR5
users:
- name: café
  user:
    token: s3cret
contexts:
- name: café
  context:
    cluster: café
    user: café
    namespace: 2024-01-01
"""
ANCHORED = """\
# Kept by hand.
current-context: &name café
defaults: &defaults {server: "https://127.0.0.1:6443/", extensions: null}
clusters:
  - name: *name
    cluster:
      <<: *defaults
      certificate-authority-data: |
        YXV0aG
        9yaXR5
users: [{name: *name, user: {token: "s3cret\\n", exec: null}}]  # ours
contexts: [{name: *name, context: {cluster: *name, user: *name, namespace: '2024-01-01'}}]
"""


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_a_context_carries_its_cluster_and_user_and_shows_no_secret(tmp_path):
    config = load([write(tmp_path / "config", CLEAN)])
    [context] = config.contexts
    assert (config.current, config.incomplete) == ("café", False)
    assert (context.name, context.cluster_name, context.namespace) == ("café", "café", "2024-01-01")
    assert (context.server, context.ca_data, context.problem) == (SERVER["server"], b"authority", "")
    assert context.user.token == "s3cret"
    assert "s3cret" not in repr(config) + pretty_repr(config)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"---\n{CLEAN}---\n",
        ANCHORED,
        json.dumps(yaml.load(CLEAN, yaml.BaseLoader), indent="\t").replace("/", "\\/"),
        json.dumps(yaml.load(CLEAN, yaml.BaseLoader), separators=",:").encode("utf-8-sig"),
    ],
    ids=["windows", "powershell", "markers", "anchors", "json-tabs", "json-compact"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    assert load([write(tmp_path / "saved", saved)]) == load([write(tmp_path / "clean", CLEAN)])


def test_files_merge_as_kubectl_merges_them(tmp_path, monkeypatch):
    first = document(SERVER | {"certificate-authority": "ca.crt"}, {"token": "first"}, "both")
    second = document({"server": "https://127.0.0.1:2", "tls-server-name": "x"}, {"token": "second"}, "both")
    second["clusters"] += [{"name": "own", "cluster": SERVER | {"certificate-authority": "../b/ca.crt"}}]
    second["contexts"][0]["context"]["namespace"] = "lost"
    second["contexts"] += [
        {"name": "mixed", "context": {"cluster": "own", "user": "both", "namespace": "shop"}}
    ]
    for folder in "ab":
        write(tmp_path / folder / "ca.crt", folder)
    write(tmp_path / "a/config", first)
    write(tmp_path / "b/config", second | {"current-context": "mixed"})
    write(tmp_path / "late", "current-context: both\nclusters: null\nusers:\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(["a/config", "", "missing", "b/config", "a/config", "late"])
    )

    command = [find_binary("kubectl"), "config", "view", "--flatten", "-ojson"]
    view = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    merged, theirs = load(), load([write(tmp_path / "flat", view)])
    assert (merged.contexts, merged.current) == (theirs.contexts, theirs.current)
    assert [(each.name, each.ca_data, each.user.token) for each in merged.contexts] == [
        ("both", b"a", "first"),
        ("mixed", b"b", "first"),
    ]
    assert merged.current == "mixed"


@pytest.mark.parametrize("content", [None, "", "# nothing yet\n"])
def test_a_missing_or_empty_file_makes_the_result_incomplete(tmp_path, monkeypatch, content):
    other = tmp_path / "other" if content is None else write(tmp_path / "other", content)
    monkeypatch.setenv("KUBECONFIG", f"{write(tmp_path / 'config', CLEAN)}{os.pathsep}{other}")
    config = load()
    assert (len(config.contexts), config.incomplete) == (1, True)


def test_a_file_cut_off_before_its_contexts_is_incomplete(tmp_path):
    assert load([write(tmp_path / "config", CLEAN.partition("contexts:")[0])]).incomplete


def test_a_file_that_was_asked_for_must_be_readable(tmp_path):
    with pytest.raises(KubeconfigError, match="absent: No such file"):
        load([tmp_path / "absent"])
    with pytest.raises(KubeconfigError, match="Is a directory"):
        load([tmp_path])
    with pytest.raises(KubeconfigError, match="larger than 64 MiB"):
        load([Path("/dev/zero")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("s3cret", "s3cret: x"), ":12: mapping values are not allowed"),
        (CLEAN.replace("s3cret", "!s3cret"), ":12: this value needs quotes"),
        (CLEAN.replace("s3cret", "!!int s3cret"), ":12: this value needs quotes"),
        (CLEAN.replace("s3cret", "*s3cret"), ":12: found undefined alias"),
        (CLEAN.replace("kind: Config", "kind: Pod"), ":2: not a kubeconfig"),
        (CLEAN.encode("latin-1"), ": not UTF-8 or UTF-16"),
        (
            CLEAN.replace("    token", "\ttoken"),
            ":12: found character that cannot start any token, such as a tab",
        ),
        ("s3cret", ":1: not a kubeconfig"),
        ("\nusers: s3cret", ":2: `users` must be a list"),
        ("users:\n- {}\n- s3cret", ":3: each of `users` must have a name and a user"),
        pytest.param("[" * 200, ":1: nested more than 100 deep", id="deep"),
    ],
)
def test_a_malformed_file_is_refused_by_line_without_quoting_it(tmp_path, content, message):
    with pytest.raises(KubeconfigError, match=re.escape(f"{tmp_path}/config{message}")) as raised:
        load([write(tmp_path / "config", content)])
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("cluster", "user", "problem"),
    [
        (None, {}, "has no server"),
        ("s3cret", {}, "Expected `object`, got `str`"),
        ({"server": "https://[::1"}, {}, "server is not a valid URL"),
        ({"server": "https://pat:s3cret@127.0.0.1"}, {}, "server holds credentials"),
        (SERVER | {"proxy-url": "ftp://pat:s3cret@127.0.0.1"}, {}, "proxy-url is not a valid URL"),
        (SERVER | {"insecure-skip-tls-verify": "s3cret"}, {}, "at `insecure-skip-tls-verify`"),
        (SERVER | {"insecure-skip-tls-verify": True, "certificate-authority-data": "eA=="}, {}, "both"),
        (SERVER | {"certificate-authority": "gone.crt"}, {}, "gone.crt: No such file"),
        (SERVER | {"certificate-authority": os.devnull}, {}, "file is empty"),
        (SERVER, {"client-certificate-data": "eA==", "client-key-data": "s3cret!"}, "key-data is not base64"),
        (SERVER, {"client-certificate-data": "eA==", "client-key": "s3cret"}, "read the client-key file"),
        (SERVER, {"client-certificate-data": "eA=="}, "no key"),
        (SERVER, {"tokenFile": "s3cret"}, "cannot read the tokenFile"),
        (SERVER, {"token": ["s3cret"]}, "at `token`"),
        (SERVER, {"token": "s3cret", "username": "pat"}, "both a token and a username"),
        (SERVER, {"as-groups": ["ops"]}, "need `as`"),
        (SERVER, {"as": "pat\r\nX: y"}, "control character"),
        (SERVER, {"auth-provider": {"name": "gcp"}}, "use an exec plugin"),
        (SERVER, {"exec": EXEC | {"apiVersion": "client.authentication.k8s.io/v1alpha1"}}, "v1alpha1"),
        (SERVER, {"exec": EXEC | {"interactiveMode": "Always"}}, "needs a terminal"),
    ],
)
def test_a_broken_entry_breaks_only_its_context(tmp_path, cluster, user, problem):
    good, bad = document(SERVER, {"token": "t"}, "good"), document(cluster, user, "bad")
    usable, broken = load([write(tmp_path / "config", {key: good[key] + bad[key] for key in good})]).contexts
    assert (usable.problem, broken.cluster_name) == ("", "bad")
    assert problem in broken.problem
    assert "s3cret" not in repr(broken) + broken.server


def test_dangling_and_ambiguous_references_are_problems(tmp_path):
    content = document(SERVER)
    content["clusters"] *= 2  # an exact repeat is harmless
    content["users"] += [{"name": "twice", "user": {"token": token}} for token in "ab"]
    content["contexts"] += [
        {"name": "a", "context": {"cluster": "gone"}},
        {"name": "b", "context": {"cluster": "one", "user": "gone"}},
        {"name": "c", "context": {"cluster": "one", "user": "twice"}},
    ]
    path = write(tmp_path / "config", content)
    assert [context.problem for context in load([path]).contexts] == [
        "",
        "there is no cluster 'gone' in the kubeconfig",
        "there is no user 'gone' in the kubeconfig",
        f"user 'twice' is defined twice in {path}",
    ]


def test_a_context_changes_with_its_certificate_files_but_not_its_token_file(tmp_path):
    def after_writing(**files):
        for name, content in files.items():
            write(tmp_path / name, content)
        user = {"client-certificate": "cert", "client-key": "key", "tokenFile": "token"}
        return load_context(tmp_path, SERVER | {"certificate-authority": "ca"}, user)

    first = after_writing(ca="1", cert="1", key="1", token="1")
    assert after_writing(token="2") == first
    assert len({first, after_writing(ca="2"), after_writing(cert="2"), after_writing(key="2")}) == 4


def test_the_login_command_is_what_would_run(tmp_path):
    def command(**user):
        return load_context(tmp_path, SERVER, user).login_command

    assert command(exec=EXEC | {"args": ["get token", "\x1b[2J"], "env": None}) == "login 'get token' ' '"
    assert command(exec=EXEC | {"command": "bin/login"}) == f"{tmp_path}/bin/login"
    assert command(exec=EXEC, token="t") == ""


def test_a_pod_without_a_kubeconfig_uses_its_service_account(tmp_path, monkeypatch):
    for name in "token", "ca.crt", "namespace":
        write(tmp_path / name, name)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert load() == kubeconfig.Kubeconfig([], "", incomplete=True)

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    [pod] = load().contexts
    assert (pod.name, pod.server, pod.namespace) == ("in-cluster", "https://[::1]:6443", "namespace")
    assert (pod.ca_data, pod.user.token_file, load().incomplete) == (b"ca.crt", f"{tmp_path}/token", False)

    assert default_paths() == [write(tmp_path / ".kube/config", CLEAN)]
    assert load().current == "café"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([CLEAN, ANCHORED]),
    st.integers(0, len(ANCHORED)),
    st.integers(0, 30),
    st.lists(st.sampled_from([*':-[]{},&*!?\n\t"0=%', "  ", "null", "<<", "*defaults", "!!set ", b64(b"x")])),
)
def test_any_slip_of_the_hand_gives_contexts_or_a_kubeconfig_error(tmp_path_factory, text, at, cut, typed):
    path = write(tmp_path_factory.getbasetemp() / "edited", text[:at] + "".join(typed) + text[at + cut :])
    try:
        messages = [context.problem for context in set(load([path]).contexts)]
    except KubeconfigError as error:
        messages = [str(error)]
    assert all(message.isprintable() for message in messages)

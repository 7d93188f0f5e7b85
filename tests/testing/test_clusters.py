import json
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection

import psutil
import pytest

from kubebraid.kube.status import AlreadyExists, NotFound
from kubebraid.testing import ControlPlane, StartupError


def ask(cluster, path, token=None, context=None, body=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with closing(HTTPSConnection("127.0.0.1", cluster.port, context=context or cluster.ssl_context)) as https:
        https.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = https.getresponse()
        return response.status, json.load(response)


def test_clusters_keep_their_objects_and_credentials_apart(clusters, namespace):
    prod, staging, _ = clusters
    pods = f"/api/v1/namespaces/{namespace}/pods"
    pod = {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "none"}]}}
    prod.request("POST", pods, pod)
    with pytest.raises(AlreadyExists):
        prod.request("POST", pods, pod)
    with pytest.raises(NotFound):
        staging.request("GET", f"{pods}/web")
    assert ask(staging, pods, prod.token)[0] == 401


def test_kubectl_gives_its_output_or_its_complaint(clusters, namespace):
    assert clusters[0].kubectl("get", "namespace", namespace, "-o", "name") == f"namespace/{namespace}\n"
    with pytest.raises(subprocess.CalledProcessError, match='"nothing" not found'):
        clusters[0].kubectl("get", "namespace", "nothing")


def test_a_written_kubeconfig_is_private_and_reaches_each_cluster(control_plane, clusters, tmp_path):
    path = control_plane.write_kubeconfig(tmp_path / "config", clusters[1:])
    assert path.stat().st_mode & 0o777 == 0o600
    kubectl = clusters[0].kubectl
    assert kubectl("--kubeconfig", path, "config", "get-contexts", "-o", "name").split() == ["dev", "staging"]
    for cluster in clusters[1:]:
        answer = kubectl("--kubeconfig", path, "--context", cluster.name, "get", "--raw", "/api")
        assert f"127.0.0.1:{cluster.port}" in answer


def test_a_token_allows_only_what_was_granted(clusters, namespace):
    prod = clusters[0]
    token = prod.token_for(namespace, ["pods", "deployments.apps"], namespace)
    expected = {
        "/apis": 200,
        f"/api/v1/namespaces/{namespace}/pods": 200,
        f"/apis/apps/v1/namespaces/{namespace}/deployments": 200,
        f"/api/v1/namespaces/{namespace}/secrets": 403,
        "/api/v1/pods": 403,
        "/api/v1/nodes": 403,
    }
    assert {path: ask(prod, path, token)[0] for path in expected} == expected
    prod.token_for(namespace, ["nodes"])
    assert ask(prod, "/api/v1/nodes", token)[0] == 200


def test_a_client_certificate_names_its_user_and_groups(clusters, tmp_path):
    prod = clusters[0]
    (tmp_path / "pat.pem").write_bytes(b"".join(prod.authority.issue_client("pat", ["ops", "dev"])))
    context = ssl.create_default_context(cadata=prod.ca_pem.decode())
    context.load_cert_chain(tmp_path / "pat.pem")
    _, review = ask(prod, "/apis/authentication.k8s.io/v1/selfsubjectreviews", context=context, body={"a": 1})
    user = review["status"]["userInfo"]
    assert (user["username"], set(user["groups"])) == ("pat", {"ops", "dev", "system:authenticated"})


def test_an_api_server_listens_and_connects_on_loopback_alone(clusters):
    connections = psutil.Process(clusters[0].pid).net_connections()
    assert {address.ip for c in connections for address in (c.laddr, c.raddr) if address} == {"127.0.0.1"}


def test_a_name_is_not_given_twice(control_plane, clusters):
    with pytest.raises(ValueError, match="'prod'"):
        control_plane.start("prod")


def test_a_server_that_cannot_start_shows_its_log(control_plane):
    with pytest.raises(StartupError, match=r"(?s)kube-apiserver of broken exited.*unknown flag: --nonsense"):
        control_plane.start("broken", flags=["--nonsense"])
    assert "broken" not in [cluster.name for cluster in control_plane.clusters]


def test_a_cluster_survives_a_stop_and_goes_back_with_a_restore():
    def namespaces():
        listed = cluster.request("GET", "/api/v1/namespaces")
        return {item["metadata"]["name"] for item in listed["items"]}, int(
            listed["metadata"]["resourceVersion"]
        )

    with ControlPlane() as plane:
        [cluster] = plane.start("solo", flags=["--runtime-config=batch/v1=false"])
        with pytest.raises(NotFound):
            cluster.request("GET", "/apis/batch/v1")
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "kept"}})
        snapshot = plane.snapshot()
        for number in range(50):
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": f"lost-{number}"}})

        cluster.stop()
        with pytest.raises(ConnectionRefusedError):
            namespaces()
        cluster.start()
        names, version = namespaces()
        assert {"kept", "lost-49"} <= names

        plane.restore(snapshot)
        restored_names, restored_version = namespaces()
        assert restored_names == {name for name in names if not name.startswith("lost-")}
        assert restored_version < version
        pid = cluster.pid
    assert not psutil.pid_exists(pid)
    assert not plane.folder.exists()

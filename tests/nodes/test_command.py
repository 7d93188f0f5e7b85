import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from kubebraid.kube.nodes import DELAY_ANNOTATION
from tests.hubs import PATIENCE, eventually, kubebraid
from tests.nodes.support import MANUAL, node
from tests.relay import context, write_members

NODES = "/api/v1/nodes"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"


class Command:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        url = urlsplit(eventually(lambda: re.findall(r"metrics at (\S+)", self.log))[0])
        with closing(HTTPConnection(url.hostname, url.port, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def shows(self, line):
        eventually(lambda: line in self.get("/metrics")[1].splitlines())

    def end(self, how):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


@contextmanager
def running(log, *arguments):
    command = [sys.executable, "-m", "kubebraid", "node-delays", "--health-listen=127.0.0.1:0", *arguments]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            yield Command(process, log)
        finally:
            process.kill()
            print(log.read_text())
    assert "Traceback" not in log.read_text()


def delays(cluster, key=DELAY_ANNOTATION):
    return [
        each["metadata"].get("annotations", {}).get(key) for each in cluster.request("GET", NODES)["items"]
    ]


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_leader_with_the_manuals_rights_annotates_and_hands_over(cluster, tmp_path):
    cluster.kubectl("apply", "-f", "-", stdin=re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1])
    account = "--serviceaccount=default:delays"
    cluster.kubectl("create", "clusterrolebinding", "delays", "--clusterrole=node-delays", account)
    cluster.kubectl("create", "rolebinding", "delays", "-n", "kube-system", "--role=node-delays", account)
    limited = context(cluster, user={"token": cluster.token_for("delays")})
    kubeconfig = write_members(tmp_path / "config", limited, context(cluster, "unchosen"))
    for number in range(10):
        cluster.request("POST", NODES, node(f"n{number}", delay="5s"))
    arguments = f"--kubeconfig={kubeconfig}", "--context=nod*", "--leader-elect", "--max=30s"

    with running(tmp_path / "first", *arguments, "--min=5s") as first:
        first.shows("kubebraid_controller_leading 1.0")
        with running(tmp_path / "second", *arguments, "--annotation=example.com/turn") as second:
            eventually(lambda: delays(cluster) == [f"{5 + 2.5 * i:g}s" for i in range(10)])
            first.shows('kubebraid_node_delays_writes_total{cluster="nodes"} 9.0')
            first.shows("kubebraid_controller_clusters 1.0")
            exported = first.get("/metrics")[1]
            assert all(f"# TYPE {name} " in exported for name in re.findall(r"`(kubebraid_\w+)`", MANUAL))

            cluster.kubectl("annotate", "node", "n1", "--overwrite", f"{DELAY_ANNOTATION}=1h")
            eventually(lambda: delays(cluster)[1] == "7.5s")
            eventually(lambda: second.get("/readyz")[0] == 200)
            second.shows("kubebraid_controller_leading 0.0")
            assert delays(cluster, "example.com/turn") == [None] * 10

            holder = cluster.request("GET", LEASE + "kubebraid-node-delays")["spec"]["holderIdentity"]
            assert first.end(signal.SIGTERM) == 0
            assert cluster.request("GET", LEASE + "kubebraid-node-delays")["spec"]["holderIdentity"] != holder
            eventually(lambda: delays(cluster, "example.com/turn") == [f"{3 * i}s" for i in range(10)])

            cluster.request("PATCH", LEASE + "kubebraid-node-delays", {"spec": {"holderIdentity": "another"}})
            assert second.process.wait(PATIENCE) == 1
            assert re.search(r"^kubebraid: \S+ no longer holds the Lease", second.log, re.M)


def test_it_reads_through_a_hub_and_writes_directly(hub, cluster, tmp_path):
    for name in "ab":
        cluster.request("POST", NODES, node(name))
    with running(
        tmp_path / "log", f"--kubeconfig={hub.kubeconfig}", f"--direct={cluster.kubeconfig}"
    ) as command:
        eventually(lambda: delays(cluster) == ["0s", "2m30s"])
        assert command.end(signal.SIGINT) == 0


@pytest.mark.parametrize("election", [(), ("--leader-elect",)])
def test_it_is_alive_but_not_ready_while_a_cluster_is_silent_and_still_stops(
    cluster, tmp_path, silent, election
):
    kubeconfig = write_members(tmp_path / "config", context(cluster, url=f"https://127.0.0.1:{silent}"))
    with running(tmp_path / "log", f"--kubeconfig={kubeconfig}", *election) as command:
        command.shows("kubebraid_node_delays_unsynced_clusters 1.0")
        assert (command.get("/livez")[0], command.get("/readyz")[0]) == (200, 503)
        assert command.end(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--min=5", "argument --min: '5' is not a duration"),
        ("--min=10m", "the maximum delay, 5m0s, is below the minimum, 10m0s"),
        ("--kubeconfig={folder}/absent", "absent: No such file or directory"),
        ("--context=c", "no cluster or context matches 'c'"),
        ("--leader-elect", "needs --lease-cluster, one of: a, b"),
        ("--leader-elect --lease-cluster=c", "no cluster 'c'"),
        ("--health-listen=127.0.0.1:{port}", "address already in use"),
    ],
)
def test_a_mistake_ends_it_with_one_line(tmp_path, silent, arguments, message):
    config = {
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{silent}"}} for name in "ab"],
        "contexts": [{"name": name, "context": {"cluster": name}} for name in "ab"],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    arguments = [each.format(folder=tmp_path, port=silent) for each in arguments.split()]
    result = kubebraid("node-delays", f"--kubeconfig={tmp_path / 'config'}", *arguments)
    assert result.returncode in (1, 2)
    assert message in result.stderr.splitlines()[-1]
    assert result.stderr.count("\n") == 1 or result.stderr.startswith("usage:")

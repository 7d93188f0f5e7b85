"""Clusterpedia's `binding-apiserver`, which is its API server and its synchro manager in one process."""

import base64
import json
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import aiohttp

from bench import BenchError, expect, process
from bench.endpoint import Endpoint
from bench.member import Member
from bench.postgres import Postgres, postgres
from bench.report import CLUSTERPEDIA
from bench.subjects import Ability, FirstSync, Launch, Subject
from bench.workload import Json
from kubebraid.testing import Cluster, ControlPlane
from kubebraid.testing.processes import LOOPBACK, Workspace

SYNC_FLAGS = {
    "default": [],
    "paginated": [
        "--feature-gates=ForcePaginatedListForResourceSync=true,StreamHandlePaginatedListForResourceSync=true"
    ],
}
# Each poll starts a database backend, whose CPU is counted, so polls are rarer than the hub's.
POLL_INTERVAL = 0.5

_GROUP, _VERSION = "cluster.clusterpedia.io", "v1alpha2"
_RESOURCES = "/apis/clusterpedia.io/v1beta1/resources"


def on_postgres(binary: Path, member: Member, clusters: list[str], sync: str, can: Ability) -> Launch:
    @asynccontextmanager
    async def start() -> AsyncIterator[Subject]:
        async with postgres() as database:
            with _host(member, clusters) as host, closing(Workspace()) as workspace:
                storage = workspace.folder / "storage.yaml"
                storage.write_text(json.dumps({"type": "postgres", "dsn": database.url}))
                flags = ["--storage-name=internal", f"--storage-config={storage}", *SYNC_FLAGS[sync]]
                with _server(binary, workspace, host, flags) as (server, endpoint):
                    first_sync = await _first_sync(server, database, len(member.pods) * len(clusters), sync)
                    await _serving(server, endpoint, member, clusters)
                    yield Subject(
                        column=CLUSTERPEDIA,
                        can=can,
                        endpoint=endpoint,
                        pid=server.child.pid,
                        cluster_prefixes=_prefixes(clusters),
                        fleet_prefix=_RESOURCES,
                        first_sync=first_sync,
                        database_pid=database.pid,
                    )

    return Launch(CLUSTERPEDIA, can, start)


def in_memory(binary: Path, member: Member, clusters: list[str]) -> Launch:
    """The only one of its stores that can be watched."""

    @asynccontextmanager
    async def start() -> AsyncIterator[Subject]:
        with (
            _host(member, clusters) as host,
            closing(Workspace()) as workspace,
            _server(binary, workspace, host, ["--storage-name=memory"]) as (server, endpoint),
        ):
            await _serving(server, endpoint, member, clusters)
            yield Subject(
                column=CLUSTERPEDIA,
                variant="memory store",
                can=Ability.WATCH,
                endpoint=endpoint,
                pid=server.child.pid,
                cluster_prefixes=_prefixes(clusters),
                fleet_prefix=_RESOURCES,
                # It skips, in silence, an event that finds a watcher's buffer full.
                drops_events=True,
            )

    return Launch(CLUSTERPEDIA, Ability.WATCH, start)


def _prefixes(clusters: list[str]) -> list[str]:
    return [f"{_RESOURCES}/clusters/{name}" for name in clusters]


@contextmanager
def _host(member: Member, clusters: list[str]) -> Iterator[Cluster]:
    """The cluster that Clusterpedia is installed in: it holds the registrations and checks tokens."""
    with ControlPlane() as plane:
        (host,) = plane.start("host")
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        host.request("POST", definitions, _definition("ClusterSyncResources", "clustersyncresources"))
        host.request("POST", definitions, _definition("PediaCluster", "pediaclusters"))
        host.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        spec = {
            "apiserver": member.endpoint.url,
            "caData": base64.b64encode(member.endpoint.authority.encode()).decode(),
            "tokenData": base64.b64encode(member.endpoint.token.encode()).decode(),
            "syncResources": [{"group": "", "resources": ["pods"]}],
        }
        for name in clusters:
            head = {"apiVersion": f"{_GROUP}/{_VERSION}", "kind": "PediaCluster", "metadata": {"name": name}}
            host.request("POST", f"/apis/{_GROUP}/{_VERSION}/pediaclusters", {**head, "spec": spec})
        yield host


def _definition(kind: str, plural: str) -> Json:
    version = {
        "name": _VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    names = {"kind": kind, "plural": plural}
    return {
        "metadata": {"name": f"{plural}.{_GROUP}"},
        "spec": {"group": _GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


@contextmanager
def _server(
    binary: Path, workspace: Workspace, host: Cluster, flags: list[str]
) -> Iterator[tuple[process.Process, Endpoint]]:
    # The same kind of key as the others have, so that handshakes cost the same.
    certificate, key = workspace.folder / "server.crt", workspace.folder / "server.key"
    for path, pem in zip((certificate, key), host.authority.issue_server([LOOPBACK]), strict=True):
        path.write_bytes(pem)
    port = workspace.reserve_port()
    argv = [
        str(binary),
        # Its only listener: metrics are served there too.
        f"--bind-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--kubeconfig={host.kubeconfig}",
        f"--authentication-kubeconfig={host.kubeconfig}",
        f"--authorization-kubeconfig={host.kubeconfig}",
        "--authentication-skip-lookup",
        *flags,
    ]
    with process.running(workspace, argv, env=workspace.environment, stop=signal.SIGKILL) as server:
        yield server, Endpoint(f"https://{LOOPBACK}:{port}", host.ca_pem.decode(), host.token)


async def _first_sync(server: process.Process, database: Postgres, total: int, sync: str) -> FirstSync:
    began, database_cpu, database_memory = time.monotonic(), process.cpu_seconds(database.pid), 0
    # Counting rows at every poll would be dear, and the highest ID is never below the count.
    count = "select count(*) from resources"
    count_when_due = f"{count} where (select max(id) from resources) >= {total}"

    async def stored() -> bool:
        nonlocal database_memory
        database_memory = max(database_memory, process.pss(database.pid))
        return int(await database.value(count_when_due) or 0) >= total

    await server.until("first sync", stored, POLL_INTERVAL)
    first_sync = FirstSync(
        wall=time.monotonic() - began,
        cpu=process.cpu_seconds(server.child.pid) + process.cpu_seconds(database.pid) - database_cpu,
        memory=process.peak_rss(server.child.pid) + database_memory,
        folder=process.folder_size(database.data),
        stored=int(await database.value("select pg_total_relation_size('resources')")),
        variant=f"{sync} sync",
    )
    expect("rows stored", int(await database.value(count)), total)
    return first_sync


async def _serving(server: process.Process, endpoint: Endpoint, member: Member, clusters: list[str]) -> None:
    """Wait until every cluster serves the replicas of the pod that is listed last."""
    app = member.pods[-1].metadata.labels["app"]
    replicas = sum(pod.metadata.labels["app"] == app for pod in member.pods)
    waiting = _prefixes(clusters)

    async def served() -> bool:
        while waiting:
            try:
                listed = await endpoint.get_json(f"{waiting[-1]}/api/v1/pods?labelSelector=app={app}")
            except (aiohttp.ClientConnectorError, BenchError):
                return False
            if len(listed["items"] or []) < replicas:
                return False
            waiting.pop()
        return True

    await server.until("pods served", served, POLL_INTERVAL)

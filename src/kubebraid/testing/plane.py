"""Several throwaway clusters on one etcd."""

import secrets
import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

from kubebraid.testing.binaries import find_binary
from kubebraid.testing.cluster import REQUEST_TIMEOUT, Cluster, start_together, write_kubeconfig
from kubebraid.testing.processes import LOOPBACK, Workspace


class ControlPlane:
    """A context manager for real API servers on loopback.

    No process or file outlasts the `with` block, or this process, however either ends. The clusters share
    an etcd, so they draw resourceVersions from one sequence and are restored together.
    """

    def __init__(self) -> None:
        self.clusters: list[Cluster] = []

    def __enter__(self) -> Self:
        etcd = find_binary("etcd")
        self._workspace = workspace = Workspace()
        try:
            self.folder = workspace.folder
            self._data = self.folder / "etcd"
            self._etcd_port = workspace.reserve_port()
            self._etcd_url = f"http://{LOOPBACK}:{self._etcd_port}"
            peer_url = f"http://{LOOPBACK}:{workspace.reserve_port()}"
            command = [
                str(etcd),
                f"--data-dir={self._data}",
                f"--listen-client-urls={self._etcd_url}",
                f"--advertise-client-urls={self._etcd_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
                "--unsafe-no-fsync",
                # A lone member still sits out an election before it leads.
                "--heartbeat-interval=20",
                "--election-timeout=100",
            ]
            self._etcd = workspace.server("etcd", command, self.folder / "etcd.log")
            self._start_etcd()
        except BaseException:
            workspace.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._workspace.close()

    def start(self, *names: str, flags: Sequence[str] = ()) -> list[Cluster]:
        """New, empty clusters, started side by side: all or none. `flags` go to kube-apiserver."""
        taken = [*(cluster.name for cluster in self.clusters), *names]
        for name in names:
            if taken.count(name) > 1:
                raise ValueError(f"two clusters cannot both be named {name!r}")
        clusters = [Cluster(name, self._workspace, self._etcd_url, flags) for name in names]
        try:
            start_together(clusters)
        except BaseException:
            for cluster in clusters:
                cluster.stop()
            raise
        self.clusters += clusters
        return clusters

    def write_kubeconfig(self, path: str | Path, clusters: Iterable[Cluster] | None = None) -> Path:
        """A context for each of `clusters`, by default all, named after it. The first is current."""
        return write_kubeconfig(Path(path), self.clusters if clusters is None else list(clusters))

    def snapshot(self) -> Path:
        """A backup of every cluster, taken without breaking a connection."""
        backup = self.folder / f"snapshot-{secrets.token_hex(4)}"
        with self._etcd.frozen():
            shutil.copytree(self._data, backup, ignore=shutil.ignore_patterns("*.tmp"))
        return backup

    def restore(self, snapshot: Path) -> None:
        """Takes every cluster back to `snapshot`, resourceVersions included, restarting those that run."""
        restored = shutil.copytree(snapshot, self.folder / "restored")
        running = [cluster for cluster in self.clusters if cluster.pid]
        for cluster in running:
            cluster.stop()
        self._etcd.kill()
        shutil.rmtree(self._data)
        restored.rename(self._data)
        self._start_etcd()
        start_together(running)

    def _start_etcd(self) -> None:
        self._etcd.spawn()
        self._etcd.wait_until(self._etcd_is_healthy)

    def _etcd_is_healthy(self) -> bool:
        with closing(HTTPConnection(LOOPBACK, self._etcd_port, timeout=REQUEST_TIMEOUT)) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except (OSError, HTTPException):
                return False

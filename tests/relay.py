"""A TCP relay in front of a cluster, to cut it off without restarting it."""

import json
import socket
import threading
from contextlib import suppress


class Relay:
    """A context manager. `url` leads to the cluster, except while it is `down`."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.received = 0  # bytes from the cluster
        self._down = False
        self._links = []
        self._silenced = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.down()
        _hang_up(self._listener)

    def down(self):
        self._down = True
        while self._links:
            _hang_up(self._links.pop())

    def up(self):
        self._down = False

    def silence(self):
        """The open connections stay open, and carry nothing more. New ones work."""
        self._silenced.update(self._links)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self.cluster.port))
                except OSError:
                    near.close()
                    continue
                self._links += near, far
                if self._down:
                    self.down()
                for pair in (near, far, False), (far, near, True):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink, counted):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.received += len(data) * counted
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


def context(cluster, name=None, *, url=None, user=None, entry=None, namespace=""):
    """A kubeconfig's three entries for a cluster, with any of them changed."""
    [original] = json.loads(cluster.kubeconfig.read_text())["clusters"]
    name = name or cluster.name
    return {
        "clusters": {"name": entry or name, "cluster": original["cluster"] | {"server": url or cluster.url}},
        "users": {"name": name, "user": user or {"token": cluster.token}},
        "contexts": {
            "name": name,
            "context": {"cluster": entry or name, "user": name, "namespace": namespace},
        },
    }


def write_members(path, *contexts):
    sections = {key: [each[key] for each in contexts] for key in ("clusters", "users", "contexts")}
    path.with_suffix(".new").write_text(json.dumps(sections))
    return path.with_suffix(".new").replace(path)

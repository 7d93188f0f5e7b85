"""One real kube-apiserver, and the ways a test talks to it."""

import base64
import os
import secrets
import ssl
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

import msgspec

from kubebraid.client.certificates import Authority
from kubebraid.kube.status import AlreadyExists, ApiError, parse_error
from kubebraid.testing.binaries import find_binary
from kubebraid.testing.processes import LOOPBACK, Workspace

# Seconds, after which a request or a kubectl command fails instead of hanging its test.
REQUEST_TIMEOUT = 60
JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
_RBAC = "rbac.authorization.k8s.io"


class Cluster:
    """An API server with its own authority, administrator's token and data, but no controllers or kubelets.

    Its address, credentials and objects stay the same across `stop()` and `start()`.
    """

    def __init__(self, name: str, workspace: Workspace, etcd_url: str, flags: Sequence[str]) -> None:
        self.name = name
        self.port = workspace.reserve_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.token = secrets.token_urlsafe()
        self.authority = Authority.create("kubebraid test cluster")
        self.ca_pem = self.authority.cert_pem
        self.ssl_context = ssl.create_default_context(cadata=self.ca_pem.decode())

        self._folder = folder = workspace.folder / f"cluster-{secrets.token_hex(4)}"
        folder.mkdir()
        cert_pem, key_pem = self.authority.issue_server([LOOPBACK, "localhost"])
        (folder / "ca.crt").write_bytes(self.ca_pem)
        (folder / "server.crt").write_bytes(cert_pem)
        (folder / "server.key").write_bytes(key_pem)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", [self])
        command = [
            str(find_binary("kube-apiserver")),
            f"--etcd-servers={etcd_url}",
            f"--etcd-prefix=/{folder.name}",
            f"--bind-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={folder}/server.crt",
            f"--tls-private-key-file={folder}/server.key",
            f"--client-ca-file={folder}/ca.crt",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.invalid",
            f"--service-account-key-file={folder}/server.key",
            f"--service-account-signing-key-file={folder}/server.key",
            # Loopback for all that the server hands out or calls, and no looking up of Nodes' names.
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--kubelet-preferred-address-types=InternalIP",
            # These wait for a controller: to make an account, lift a taint or remove a finalizer.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            *flags,
        ]
        self._server = workspace.server(f"kube-apiserver of {name}", command, folder / "log")

    def __repr__(self) -> str:
        return f"<Cluster {self.name} at {self.url}>"

    @property
    def pid(self) -> int | None:
        """The API server's process, or None while it is stopped."""
        return self._server.pid

    def start(self) -> None:
        """Returns once the API server is ready."""
        start_together([self])

    def stop(self) -> None:
        """Kills the API server, as a crash would: connections break and new ones are refused."""
        self._server.kill()

    def request(
        self, method: str, path: str, body: object = None, content_type: str | None = None, accept: str = JSON
    ) -> Any:
        """The administrator's answer, decoded if it is JSON and bytes if not. A refusal is an `ApiError`.

        `body` is sent as JSON unless it is bytes. A PATCH is a merge patch unless `content_type` says not.
        """
        headers = {"Authorization": f"Bearer {self.token}", "Accept": accept}
        if body is not None:
            headers["Content-Type"] = content_type or (MERGE_PATCH if method == "PATCH" else JSON)
        payload = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        connection = HTTPSConnection(LOOPBACK, self.port, timeout=REQUEST_TIMEOUT, context=self.ssl_context)
        with closing(connection):
            connection.request(method, path, payload, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 400:
            raise parse_error(answer, response.status)
        return msgspec.json.decode(answer) if response.headers.get_content_type() == JSON else answer

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """What kubectl prints, run as the administrator. A failure raises, with kubectl's complaint."""
        result = subprocess.run(
            [find_binary("kubectl"), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=REQUEST_TIMEOUT,
            # A home of its own keeps the user's cache and preferences out of it.
            env={"KUBECONFIG": str(self.kubeconfig), "HOME": str(self._folder), "PATH": os.defpath},
        )
        try:
            result.check_returncode()
        except subprocess.CalledProcessError as error:
            error.add_note(result.stderr)
            raise
        return result.stdout

    def token_for(
        self,
        user: str,
        resources: Iterable[str] = (),
        namespace: str = "",
        verbs: Sequence[str] = ("get", "list", "watch"),
    ) -> str:
        """A token of the service account `default/USER`, which may use discovery and what it was granted.

        Grants `verbs` on `resources` (`pods`, `deployments.apps`) in `namespace`, or everywhere, on top of
        earlier grants. They are in force on return.
        """
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        with suppress(AlreadyExists):
            self.request("POST", accounts, {"metadata": {"name": user}})
        for resource in resources:
            self._grant(user, resource, namespace, verbs)
        issued = self.request("POST", f"{accounts}/{user}/token", {"spec": {"expirationSeconds": 86400}})
        return str(issued["status"]["token"])

    def _grant(self, user: str, resource: str, namespace: str, verbs: Sequence[str]) -> None:
        plural, _, group = resource.partition(".")
        username = f"system:serviceaccount:default:{user}"
        metadata = {"generateName": f"{user}-"}
        rules = [{"apiGroups": [group], "resources": [plural], "verbs": verbs}]
        role = self.request("POST", f"/apis/{_RBAC}/v1/clusterroles", {"metadata": metadata, "rules": rules})
        bindings = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role["metadata"]["name"]},
            "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": username}],
        }
        self.request("POST", f"/apis/{_RBAC}/v1/{bindings}", binding)
        # The authorizer learns of the binding through a watch, a moment later.
        action = {"group": group, "resource": plural, "namespace": namespace, "verb": verbs[0]}
        review = {"spec": {"user": username, "resourceAttributes": action}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        self._server.wait_until(lambda: self.request("POST", reviews, review)["status"]["allowed"])

    def _ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
            self.request("GET", "/api/v1/namespaces/default")  # made in the background, maybe later
        except (OSError, HTTPException, ApiError):
            return False
        return True


def start_together(clusters: Sequence[Cluster]) -> None:
    for cluster in clusters:
        cluster._server.spawn()
    for cluster in clusters:
        cluster._server.wait_until(cluster._ready)


def write_kubeconfig(path: Path, clusters: Sequence[Cluster]) -> Path:
    """One administrator's context for each cluster, named after it. The first is current."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": clusters[0].name if clusters else "",
        "clusters": [
            {
                "name": c.name,
                "cluster": {
                    "server": c.url,
                    "certificate-authority-data": base64.b64encode(c.ca_pem).decode(),
                },
            }
            for c in clusters
        ],
        "users": [{"name": c.name, "user": {"token": c.token}} for c in clusters],
        "contexts": [{"name": c.name, "context": {"cluster": c.name, "user": c.name}} for c in clusters],
    }
    # Private from the start, and replaced in one step for a hub that is watching the file.
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.touch(0o600)
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(config)))
    return draft.replace(path)

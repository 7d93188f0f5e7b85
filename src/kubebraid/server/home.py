"""The data folder: the hub's authority, token and port, and the kubeconfig that leads to it."""

import base64
import errno
import ipaddress
import os
import secrets
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import yaml

from kubebraid.client.certificates import Authority
from kubebraid.client.kubeconfig import Context
from kubebraid.kube.fleet import HUB_EXTENSION
from kubebraid.store.lock import exclusive

FORMAT_VERSION = 1
FLEET = "fleet"
LOOPBACK = "127.0.0.1"
# Outside the range of outgoing connections, so that the port is still free after a restart.
_FIRST_PORTS = range(7443, 7543)
_USER = "kubebraid"


class HomeError(Exception):
    """The data folder or the address cannot be used."""


class _Identity(msgspec.Struct):
    format: int
    token: str
    certificate: str
    key: str
    port: int = 0


class Home:
    """Holds the folder against other hubs until closed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.url = ""
        self._identity_file = folder / "identity.json"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if self._identity_file.exists() or not any(folder.iterdir()):  # a shared folder is not ours to close
            folder.chmod(0o700)
        elif self.kubeconfig.exists():
            raise HomeError(
                f"{self.kubeconfig} is not a hub's and would be overwritten: choose another --data-dir"
            )
        self._lock = exclusive(folder / "lock", str(folder))
        self._identity = self._load()
        self._authority = Authority(self._identity.certificate.encode(), self._identity.key.encode())
        self.token = self._identity.token

    def close(self) -> None:
        self._lock.close()

    def is_own(self, context: Context) -> bool:
        return context.ca_data == self._authority.cert_pem

    def listen(self, host: str, port: int | None) -> tuple[socket.socket, ssl.SSLContext]:
        """Without a port, use the last one. Port 0 is any that is free."""
        ports = [port] if port is not None else [self._identity.port] if self._identity.port else _FIRST_PORTS
        listener = _bind(host, ports)
        address, self._identity.port = listener.getsockname()[:2]
        _write_private(self._identity_file, msgspec.json.encode(self._identity))

        bound = ipaddress.ip_address(address)
        reachable = ("::1" if bound.version == 6 else LOOPBACK) if bound.is_unspecified else host
        self.url = f"https://{f'[{reachable}]' if ':' in reachable else reachable}:{self._identity.port}"
        self._local = bound.is_loopback or bound.is_unspecified
        names = [
            reachable,
            LOOPBACK,
            "::1",
            "localhost",
            *([] if bound.is_loopback else [socket.gethostname()]),
        ]
        certificate = self.folder / "server.pem"
        _write_private(certificate, b"".join(self._authority.issue_server(names)))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
        return listener, tls

    def write_kubeconfig(self, clusters: Iterable[str]) -> None:
        paths = {FLEET: ""} | {name: f"/clusters/{name}" for name in sorted(clusters)}
        authority = base64.b64encode(self._authority.cert_pem).decode()

        def entry(path: str) -> dict[str, Any]:
            return {
                "server": self.url + path,
                "certificate-authority-data": authority,
                "disable-compression": self._local,
                "extensions": [{"name": HUB_EXTENSION, "extension": {}}],
            }

        # Entries are prefixed so that merging this file with the members' own replaces none of theirs.
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": FLEET,
            "clusters": [{"name": f"{_USER}/{name}", "cluster": entry(path)} for name, path in paths.items()],
            "users": [{"name": _USER, "user": {"token": self.token}}],
            "contexts": [{"name": n, "context": {"cluster": f"{_USER}/{n}", "user": _USER}} for n in paths],
        }
        _write_private(self.kubeconfig, yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False).encode())

    def _load(self) -> _Identity:
        if not self._identity_file.exists():
            authority = Authority.create("kubebraid")
            identity = _Identity(
                FORMAT_VERSION,
                secrets.token_urlsafe(),
                authority.cert_pem.decode(),
                authority.key_pem.decode(),
            )
            _write_private(self._identity_file, msgspec.json.encode(identity))
        try:
            identity = msgspec.json.decode(self._identity_file.read_bytes(), type=_Identity)
        except msgspec.DecodeError as error:
            raise HomeError(
                f"{self._identity_file} is damaged ({error}): delete it and {self.kubeconfig}"
            ) from None
        if identity.format > FORMAT_VERSION:
            raise HomeError(f"{self.folder} was written by a newer kubebraid: upgrade")
        return identity


def _bind(host: str, ports: Iterable[int]) -> socket.socket:
    for port in ports:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            failure = HomeError(
                f"cannot listen on {host}:{port}: {cause}; choose another address with --listen"
            )
            if error.errno != errno.EADDRINUSE:
                break
    raise failure


def _write_private(path: Path, content: bytes) -> None:
    """Readers see the old content or the new."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise HomeError(f"cannot write {path}: {error.strerror}") from None
    draft.replace(path)

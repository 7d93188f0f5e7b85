"""What proves to a server who is asking, when the kubeconfig holds it or names its file."""

import base64
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from kubebraid.client.entries import User, read_file
from kubebraid.client.errors import CredentialError

# The kubelet replaces a projected token at least two minutes before it expires.
TOKEN_FILE_PERIOD = 60.0


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)  # the header's value
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)


class CredentialSource(Protocol):
    async def get(self) -> Credential:
        """The credential to send now. Raises `CredentialError`."""

    async def renew(self, refused: Credential, worked: bool) -> Credential:
        """A credential to try after a 401; the refused one if there is no other.

        `worked` tells that this server took it before: it ran out, rather than being wrong.
        """

    async def close(self) -> None: ...


class Stored:
    """A user entry's own credential. Its token file is read again every minute and after a 401."""

    def __init__(self, user: User) -> None:
        self._user = user
        self._credential: Credential | None = None
        self._read_at = 0.0

    async def get(self) -> Credential:
        if self._credential is None or abs(time.time() - self._read_at) >= TOKEN_FILE_PERIOD:
            self._credential, self._read_at = self._read(), time.time()
        return self._credential

    async def renew(self, refused: Credential, worked: bool) -> Credential:
        self._credential = self._read()
        return self._credential

    async def close(self) -> None:
        pass

    def _read(self) -> Credential:
        user = self._user
        token = user.token
        if user.token_file:
            try:
                content, reason = read_file(Path(user.token_file)), "it is empty"
            except OSError as error:
                content, reason = b"", str(error.strerror)
            if fresh := content.decode("utf-8-sig", "replace").strip():
                token = fresh
            elif self._credential:  # the file may be in the middle of a rotation
                return self._credential
            elif not token:
                raise CredentialError(f"cannot read the token in {user.token_file}: {reason}")
        if user.username:
            authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        else:
            authorization = bearer(token)
        return Credential(authorization, user.certificate, user.key)


def bearer(token: str) -> str:
    if not token.isprintable():
        raise CredentialError("the token holds a line break or another control character")
    return token and f"Bearer {token}"


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.impersonate), ("Impersonate-Uid", user.impersonate_uid)]
    headers += [("Impersonate-Group", group) for group in user.impersonate_groups]
    headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for key, value in user.impersonate_extra]
    return [(name, value) for name, value in headers if value]

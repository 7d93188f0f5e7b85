"""A kubeconfig's cluster, user and context entries, checked and with their files read in."""

import base64
import shlex
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace
from yarl import URL

from kubebraid.client.errors import one_line

# Far above any real kubeconfig or certificate bundle: 1,000 contexts with their keys take 6 MB.
MAX_FILE_SIZE = 64 << 20
PROXY_SCHEMES = ("http", "https", "socks5")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"

T = TypeVar("T")


class BrokenEntry(Exception):
    """Why one entry cannot be used, in words that quote no secret."""


class _Confidential(Struct, frozen=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> list[Any]:
        return []


class Cluster(_Confidential, frozen=True):
    """Where a server is, and how to recognize it."""

    server: str = ""
    ca_data: bytes = b""
    insecure: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: frozenset[str] = frozenset()
    plugin_config: bytes = b""  # JSON for a login plugin that asks for the cluster's details


class EnvVar(_Confidential, frozen=True):
    name: str
    value: str | None = None


class Exec(_Confidential, frozen=True, rename="camel"):
    """A login plugin. Equal ones give the same credential."""

    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class User(_Confidential, frozen=True):
    """Who to be. `exec` is set only when there is no other credential, which would take precedence."""

    token: str = ""
    token_file: str = ""
    username: str = ""
    password: str = ""
    certificate: bytes = b""
    key: bytes = b""
    exec: Exec | None = None
    impersonate: str = ""
    impersonate_uid: str = ""
    impersonate_groups: tuple[str, ...] = ()
    impersonate_extra: tuple[tuple[str, str], ...] = ()


class Context(Struct, frozen=True):
    """All it takes to reach one server as one user.

    Equal contexts connect alike: certificates and keys compare by content, even those kept in files.
    The repr shows no secret.
    """

    name: str
    cluster_name: str = ""
    namespace: str = ""
    cluster: Cluster = Cluster()
    user: User = User()
    problem: str = ""  # why it cannot be used, if so

    @property
    def server(self) -> str:
        return self.cluster.server

    @property
    def ca_data(self) -> bytes:
        return self.cluster.ca_data

    @property
    def extensions(self) -> frozenset[str]:
        """The names of the cluster entry's extensions."""
        return self.cluster.extensions

    @property
    def login_command(self) -> str:
        """The command line that connecting would run, if any."""
        plugin = self.user.exec
        return one_line(shlex.join([plugin.command, *plugin.args])) if plugin else ""


class _Extension(Struct):
    name: str
    extension: Any = None


class _ClusterEntry(Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class _AuthProvider(Struct):
    name: str = ""
    config: dict[str, Any] = {}


class _UserEntry(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class ContextEntry(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


def convert(entry: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(_without_nulls(entry or {}), shape)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BrokenEntry(str(error).replace("`$.", "`")) from None


def _without_nulls(value: object) -> object:
    """kubectl writes an empty list as null, and reads null as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def read_cluster(raw: object, folder: Path) -> Cluster:
    entry = convert(raw, _ClusterEntry)
    if not entry.server:
        raise BrokenEntry("it has no server")
    server = parse_url(entry.server, "server", ("https", "http"))
    if server.raw_user or server.raw_password:
        raise BrokenEntry("server holds credentials, which belong in the user entry")
    if entry.proxy_url:
        parse_url(entry.proxy_url, "proxy-url", PROXY_SCHEMES)
    ca_data = _pem(
        "certificate-authority", entry.certificate_authority_data, entry.certificate_authority, folder
    )
    if ca_data and entry.insecure_skip_tls_verify:
        raise BrokenEntry("it has both a certificate authority and insecure-skip-tls-verify")
    extensions = {each.name: each.extension for each in entry.extensions}
    plugin_config = extensions.get(_PLUGIN_EXTENSION)
    try:
        plugin_config = b"" if plugin_config is None else msgspec.json.encode(plugin_config)
    except (TypeError, RecursionError):
        raise BrokenEntry(f"the extension {_PLUGIN_EXTENSION} has no JSON form") from None
    return Cluster(
        server=str(server.with_query(None).with_fragment(None)).rstrip("/"),
        ca_data=ca_data,
        insecure=entry.insecure_skip_tls_verify,
        tls_server_name=entry.tls_server_name,
        proxy_url=entry.proxy_url,
        disable_compression=entry.disable_compression,
        extensions=frozenset(extensions),
        plugin_config=plugin_config,
    )


def parse_url(text: str, setting: str, schemes: tuple[str, ...]) -> URL:
    """As for kubectl, a bare host and port is plain HTTP."""
    try:
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in schemes and url.host and url.port != 0:
            return url
    except ValueError:
        pass
    raise BrokenEntry(f"{setting} is not a valid URL with the scheme {' or '.join(schemes)}")


def read_user(raw: object, folder: Path) -> User:
    entry = convert(raw, _UserEntry)
    token = entry.token.strip() or _provider_token(entry.auth_provider)
    certificate = _pem("client-certificate", entry.client_certificate_data, entry.client_certificate, folder)
    key = _pem("client-key", entry.client_key_data, entry.client_key, folder) if certificate else b""
    if certificate and not key:
        raise BrokenEntry("it has a client certificate but no key")
    if (token or entry.token_file) and (entry.username or entry.password):
        raise BrokenEntry("it has both a token and a username or password")
    if entry.token_file and not token:
        _read("tokenFile", folder / entry.token_file)

    extra = tuple((name, value) for name, values in entry.as_user_extra.items() for value in values)
    if (entry.as_uid or entry.as_groups or extra) and not entry.as_user:
        raise BrokenEntry("as-uid, as-groups and as-user-extra need `as`")
    if not "".join([entry.as_user, entry.as_uid, *entry.as_groups, *(v for _, v in extra)]).isprintable():
        raise BrokenEntry("the user to impersonate holds a control character")

    has_credential = token or entry.token_file or entry.username or certificate
    return User(
        token=token,
        token_file=entry.token_file and str(folder / entry.token_file),
        username=entry.username,
        password=entry.password,
        certificate=certificate,
        key=key,
        exec=_plugin(entry.exec, folder) if entry.exec and not has_credential else None,
        impersonate=entry.as_user,
        impersonate_uid=entry.as_uid,
        impersonate_groups=entry.as_groups,
        impersonate_extra=extra,
    )


def _plugin(plugin: Exec, folder: Path) -> Exec:
    if not plugin.command:
        raise BrokenEntry("exec has no command")
    if plugin.interactive_mode == "Always":
        raise BrokenEntry("its login plugin needs a terminal (interactiveMode: Always), and gets none here")
    return replace(plugin, command=str(folder / plugin.command)) if "/" in plugin.command else plugin


def _provider_token(provider: _AuthProvider | None) -> str:
    if provider is None:
        return ""
    if provider.name != "oidc":
        raise BrokenEntry(f"kubectl no longer has the auth-provider {provider.name!r}: use an exec plugin")
    # Refreshing would spend the refresh token, which only a program that rewrites the file may do.
    token = provider.config.get("id-token")
    if not token or not isinstance(token, str):
        raise BrokenEntry("its oidc auth-provider has no id-token yet: run kubectl with it once")
    return token


def _pem(setting: str, data: str, file: str, folder: Path) -> bytes:
    if data:
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise BrokenEntry(f"{setting}-data is not base64") from None
    if not file:
        return b""
    content = _read(setting, folder / file)
    if not content:  # taken for unset, it would swap a private authority for the system's
        raise BrokenEntry(f"the {setting} file is empty")
    return content


def _read(setting: str, path: Path) -> bytes:
    try:
        return read_file(path)
    except (OSError, ValueError) as error:
        # People paste the secret itself where its path belongs, so a path is named only if it is like one.
        named = f" {path}" if path.suffix in (".crt", ".key", ".pem", ".cert", ".token") else ""
        reason = error.strerror if isinstance(error, OSError) else error
        raise BrokenEntry(f"cannot read the {setting} file{named}: {reason}") from None


def read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_SIZE + 1)
    if len(content) > MAX_FILE_SIZE:
        raise OSError(0, f"larger than {MAX_FILE_SIZE >> 20} MiB")
    return content

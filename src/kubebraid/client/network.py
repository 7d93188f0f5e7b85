"""The way to a server: sockets, proxies, and words for what goes wrong with them."""

import asyncio
import ipaddress
import os
import socket
import ssl
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from kubebraid.client.entries import PROXY_SCHEMES, BrokenEntry, Cluster, parse_url
from kubebraid.client.errors import Unreachable, one_line

# Below the idle limits of cloud load balancers and NAT gateways, which drop connections in silence.
KEEPALIVE_PERIOD = 30
# How long an unused connection waits for the next request, as in Go.
POOL_TIMEOUT = 90.0
# aiohttp stops reading a socket when twice this much waits for its consumer.
READ_BUFFER = 256 << 10


def proxy_for(cluster: Cluster) -> URL | None:
    """The entry's proxy, or else the environment's, by kubectl's rules."""
    server = URL(cluster.server)
    setting, proxy = "proxy-url", cluster.proxy_url
    if not proxy and not is_loopback(server) and not _exempt(server, _environment("NO_PROXY")):
        setting = f"{server.scheme.upper()}_PROXY"
        proxy = _environment(setting).replace("socks5h://", "socks5://", 1)
    try:
        return parse_url(proxy, setting, PROXY_SCHEMES) if proxy else None
    except BrokenEntry as error:
        raise Unreachable(str(error)) from None


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _address(url: URL) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(url.raw_host or "")
    except ValueError:
        return None


def is_loopback(url: URL) -> bool:
    address = _address(url)
    return address.is_loopback if address else url.host == "localhost"


def _exempt(server: URL, no_proxy: str) -> bool:
    address = _address(server)
    for item in no_proxy.lower().replace(" ", "").split(","):
        if item == "*":
            return True
        pattern = item.removesuffix(f":{server.port}").removeprefix("*")
        if address:
            try:
                if address in ipaddress.ip_network(pattern.strip("[]"), strict=False):
                    return True
            except ValueError:
                continue
        elif pattern:  # a domain stands for its subdomains too; with a leading dot, for them alone
            host = server.raw_host or ""
            if host == pattern or host.endswith(f".{pattern.removeprefix('.')}"):
                return True
    return False


def new_session(proxy: URL | None) -> aiohttp.ClientSession:
    """A pool with no limit on connections, since each watch holds one, and no timeouts of its own."""
    options: dict[str, Any] = {"limit": 0, "keepalive_timeout": POOL_TIMEOUT, "socket_factory": _new_socket}
    socks = proxy if proxy and proxy.scheme == "socks5" else None
    return aiohttp.ClientSession(
        connector=_SocksConnector(socks, **options) if socks else aiohttp.TCPConnector(**options),
        proxy=None if socks else proxy,
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=READ_BUFFER,
    )


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return _keep_alive(socket.socket(*address[:3]))


def _keep_alive(sock: socket.socket) -> socket.socket:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in "TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL":  # the second is macOS's word for the first
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEPALIVE_PERIOD)
    return sock


class _SocksConnector(aiohttp.TCPConnector):
    """Connects through a SOCKS5 proxy. The one in aiohttp-socks would ignore `tls-server-name`."""

    def __init__(self, proxy: URL, **options: Any) -> None:
        super().__init__(**options)
        self._socks = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: Any
    ) -> ResponseHandler:
        import python_socks
        from python_socks.async_.asyncio import Proxy

        url, host = self._socks, req.url.raw_host or ""
        proxy = Proxy(python_socks.ProxyType.SOCKS5, url.host or "", url.port or 1080, url.user, url.password)
        try:
            sock = await proxy.connect(host, req.url.port or 0)
        except python_socks.ProxyError as error:
            raise aiohttp.ClientConnectionError(f"the proxy refused: {error}") from None
        tls = req.ssl if isinstance(req.ssl, ssl.SSLContext) else None
        _, protocol = await asyncio.get_running_loop().create_connection(
            self._factory,
            sock=_keep_alive(sock),
            ssl=tls,
            server_hostname=(req.server_hostname or host) if tls else None,
        )
        return protocol


def describe(error: BaseException) -> str:
    """A failure in plain words. aiohttp's own would hold the proxy's URL, password included."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return one_line(f"the proxy answered {error.status} {error.message}")
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not HTTP"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return f"cannot resolve {error.host}"
    if isinstance(error, aiohttp.ClientError) and isinstance(error.__cause__, OSError):
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        return one_line(f"the server's certificate is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        return "TLS failed: " + (getattr(error, "reason", None) or "cut off").lower().replace("_", " ")
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the answer was cut off or garbled"
    if isinstance(error, aiohttp.ServerDisconnectedError | ConnectionError | RuntimeError):
        return "the connection was closed"
    return one_line(str(error)) or type(error).__name__

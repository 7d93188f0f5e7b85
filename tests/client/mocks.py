"""Loopback servers and proxies, and clients for them made from real kubeconfig files."""

import asyncio
import base64
import contextlib
import json
import socket
import ssl

import pytest
from aiohttp import web

from kubebraid.client import kubeconfig
from kubebraid.client.api import Api
from kubebraid.client.certificates import Authority

AUTHORITY = Authority.create("mock")


def b64(content):
    return base64.b64encode(content).decode()


def document(cluster, user=None, name="one"):
    return {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


def load_context(folder, cluster, user=None):
    path = folder / "kubeconfig"
    path.write_text(json.dumps(document(cluster, user)))
    [context] = kubeconfig.load([path]).contexts
    return context


async def echo(request):
    certificate = request.transport.get_extra_info("peercert")
    return web.json_response(
        {
            "target": request.raw_path,
            "headers": dict(request.headers),
            "body": await request.text(),
            "client": certificate and certificate["subject"][-1][0][1],
        }
    )


async def seen(api, path="/", **options):
    """What `echo` saw."""
    return json.loads((await api.request("GET", path, **options)).body)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class Lab:
    """Everything it starts ends with the test."""

    def __init__(self, folder, stack):
        self.folder = folder
        self._stack = stack

    def api(self, cluster, user=None):
        api = Api(load_context(self.folder, cluster, user))
        self._stack.push_async_callback(api.close)
        return api

    def tls(self, hosts=("127.0.0.1",), authority=AUTHORITY):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        (self.folder / "server.pem").write_bytes(b"".join(authority.issue_server(hosts)))
        context.load_cert_chain(self.folder / "server.pem")
        context.load_verify_locations(cadata=AUTHORITY.cert_pem.decode())
        context.verify_mode = ssl.CERT_OPTIONAL
        return context

    async def serve(self, handler=echo, tls=None):
        """A kubeconfig cluster entry for a new server."""
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(
            runner, "127.0.0.1", 0, ssl_context=None if tls is False else tls or self.tls()
        ).start()
        address = f"127.0.0.1:{runner.addresses[0][1]}"
        if tls is False:
            return {"server": f"http://{address}"}
        return {"server": f"https://{address}", "certificate-authority-data": b64(AUTHORITY.cert_pem)}

    def dead_port(self, silent=False):
        """A port that refuses connections, or takes them and says nothing."""
        sock = self._stack.enter_context(socket.socket())
        sock.bind(("127.0.0.1", 0))
        if silent:
            sock.listen()
        return sock.getsockname()[1]

    async def proxy(self, scheme, target):
        """A proxy that leads to `target`'s server whatever it is asked for."""
        proxy = Proxy(scheme, int(target["server"].rpartition(":")[2]))
        tls = self.tls() if scheme == "https" else None
        server = await asyncio.start_server(proxy.handle, "127.0.0.1", 0, ssl=tls)
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self._stack.callback(server.close)
        self._stack.push_async_callback(proxy.close)
        return proxy


class Proxy:
    def __init__(self, scheme, port):
        self.logins = []
        self.refusing = False
        self.frozen = False
        self._greet = self._socks if scheme == "socks5" else self._connect
        self._port = port
        self._writers = []
        self._tasks = []

    async def handle(self, reader, writer):
        self._writers.append(writer)
        self._tasks.append(asyncio.current_task())
        await self._greet(reader, writer)
        if not self.refusing:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers.append(far_writer)
            pipes = self._pipe(reader, far_writer), self._pipe(far_reader, writer)
            await asyncio.gather(*pipes, return_exceptions=True)

    async def close(self):
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*self._tasks)

    async def _pipe(self, reader, writer):
        while chunk := await reader.read(1 << 16):
            if not self.frozen:
                writer.write(chunk)

    async def _connect(self, reader, writer):
        for line in (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n"):
            if line.lower().startswith(b"proxy-authorization"):
                self.logins.append(base64.b64decode(line.split()[-1]))
        writer.write(b"HTTP/1.1 %s\r\n\r\n" % (b"407 Log in" if self.refusing else b"200 OK"))

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()  # the methods on offer
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        self.logins.append(await counted() + b":" + await counted())
        writer.write(b"\x01\x01" if self.refusing else b"\x01\x00")
        if not self.refusing:
            await reader.readexactly(10)
            writer.write(b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00")


@pytest.fixture(name="lab")
async def lab_fixture(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield Lab(tmp_path, stack)

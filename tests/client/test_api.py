import asyncio
import email.utils
import gzip
import json
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubebraid.client import api as api_module
from kubebraid.client import network, tls
from kubebraid.client.certificates import Authority
from kubebraid.client.entries import Cluster
from kubebraid.client.errors import Unreachable
from kubebraid.kube.status import ApiError, NotFound, TooManyRequests
from tests.client.mocks import AUTHORITY, b64, echo, lab_fixture, seen, until  # noqa: F401


def answering(**response):
    async def handler(request):
        return web.Response(**response)

    return handler


def streaming(*chunks, then="wait", pause=0.0):
    async def handler(request):
        if request.path != "/watch":
            return await echo(request)
        response = web.StreamResponse(headers={"Audit-Id": "7"})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(pause)
        if then == "wait":
            await asyncio.Event().wait()
        if then == "cut":
            request.transport.close()
        return response

    return handler


async def drain(api, idle=30):
    async with api.stream("/watch", idle=idle) as stream:
        return b"".join([chunk async for chunk in stream])


def connections_to(address):
    port = int(address.rpartition(":")[2])
    return [each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port]


async def test_a_real_server_is_written_to_read_and_watched(lab, clusters, namespace):
    real = clusters[0]
    api = lab.api({"server": real.url, "certificate-authority-data": b64(real.ca_pem)}, {"token": real.token})
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    watching = {"watch": "true", "fieldSelector": "metadata.name=a", "timeoutSeconds": "1"}
    async with api.stream(path, params=watching | {"resourceVersion": "0"}, idle=30) as stream:
        created = await api.request("POST", path, body=b'{"metadata":{"name":"a"}}')
        event = json.loads(b"".join([chunk async for chunk in stream]))
    assert created.status == 201
    assert event == {"type": "ADDED", "object": real.request("GET", f"{path}/a")}
    with pytest.raises(NotFound, match='configmaps "b" not found'):
        await api.request("GET", f"{path}/b")


async def test_a_real_server_says_not_modified(lab, clusters):
    real = clusters[0]
    api = lab.api({"server": real.url, "insecure-skip-tls-verify": True}, {"token": real.token})
    first = await api.request("GET", "/openapi/v3/apis/batch/v1")
    again = await api.request(
        "GET", "/openapi/v3/apis/batch/v1", headers={"If-None-Match": first.headers["etag"]}
    )
    assert (again.status, again.body) == (304, b"")


async def test_prefix_path_and_query_arrive_as_given(lab):
    cluster = await lab.serve()
    api = lab.api(cluster | {"server": cluster["server"] + "/k8s/clusters/c-1/"})
    request = await seen(api, "/api/a%2Fb@c?hash=1", params={"labelSelector": "a in (b),c=d&e+"})
    assert (
        request["target"] == "/k8s/clusters/c-1/api/a%2Fb@c?hash=1&labelSelector=a+in+%28b%29%2Cc%3Dd%26e%2B"
    )
    assert request["headers"]["Accept"] == "application/json"
    assert (await seen(api, headers={"accept": "text/plain"}))["headers"]["Accept"] == "text/plain"
    with pytest.raises(ValueError, match="slash"):
        await api.request("GET", "api")


async def test_gzip_is_asked_for_unless_disabled(lab):
    cluster = await lab.serve()
    proxied = cluster | {"proxy-url": (await lab.proxy("http", cluster)).address}
    entries = cluster, proxied, proxied | {"disable-compression": True}
    asked = [(await seen(lab.api(entry)))["headers"]["Accept-Encoding"] for entry in entries]
    assert asked == ["gzip", "gzip", "identity"]


@pytest.mark.parametrize(
    "body", [b"plain", gzip.compress(b"x" * 999)[:-9], gzip.compress(b"x" * 999)[:-4] + bytes(4)]
)
async def test_broken_gzip_is_no_answer(lab, body):
    api = lab.api(await lab.serve(answering(body=body, headers={"Content-Encoding": "gzip"})))
    with pytest.raises(Unreachable):
        await api.request("GET", "/")


async def test_the_size_limit_counts_decompressed_bytes(lab, monkeypatch):
    body = b"x" * (3 << 20)
    api = lab.api(await lab.serve(answering(body=gzip.compress(body), headers={"Content-Encoding": "gzip"})))
    assert (await api.request("GET", "/")).body == body
    monkeypatch.setattr(api_module, "MAX_BODY", 1 << 20)
    with pytest.raises(Unreachable, match="larger than 1 MiB"):
        await api.request("GET", "/")


async def test_retry_after_is_read_as_seconds_or_as_a_date(lab):
    async def wait_for(header):
        api = lab.api(
            await lab.serve(answering(status=429, text="slow down", headers={"Retry-After": header}))
        )
        with pytest.raises(TooManyRequests, match="slow down") as raised:
            await drain(api)
        return raised.value.retry_after

    assert await wait_for("7") == 7
    assert await wait_for(email.utils.formatdate(time.time() + 3600, usegmt=True)) == pytest.approx(
        3600, abs=60
    )
    assert await wait_for("soon") is None


async def test_a_redirect_is_not_followed(lab):
    elsewhere = (await lab.serve())["server"]
    api = lab.api(await lab.serve(answering(status=302, headers={"Location": f"{elsewhere}/login?state=s"})))
    with pytest.raises(Unreachable, match=f"redirected to {elsewhere}/login, which"):
        await api.request("GET", "/")


async def test_failures_to_connect_name_their_cause(lab):
    async def failure(cluster, timeout=30):
        with pytest.raises(Unreachable) as raised:
            await lab.api(cluster).request("GET", "/", timeout=timeout)
        return str(raised.value).removeprefix(cluster["server"] + ": ")

    good, plain = await lab.serve(), await lab.serve(tls=False)
    stranger = await lab.serve(tls=lab.tls(authority=Authority.create("stranger")))
    assert await failure({"server": f"https://127.0.0.1:{lab.dead_port()}"}) == "connection refused"
    assert await failure({"server": f"https://127.0.0.1:{lab.dead_port(True)}"}, 0.1) == "no answer in 0.1 s"
    assert "certificate is not trusted" in await failure(stranger)
    assert "certificate is not trusted" in await failure({"server": good["server"]})
    assert "not valid for 'other'" in await failure(good | {"tls-server-name": "other"})
    assert "TLS failed" in await failure({"server": plain["server"].replace("http", "https")})
    assert await failure({"server": good["server"].replace("https", "http")}) == "the connection was closed"
    assert "no valid PEM" in await failure(good | {"certificate-authority-data": b64(b"prose")})
    assert "not base64" in await failure(good | {"certificate-authority-data": "?"})


async def test_a_bare_authority_of_an_old_cluster_is_trusted(lab):
    key = serialization.load_pem_private_key(AUTHORITY.key_pem, None)
    subject = x509.load_pem_x509_certificate(AUTHORITY.cert_pem).subject
    now, day = datetime.now(UTC), timedelta(days=1)
    bare = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    bare = bare.add_extension(x509.BasicConstraints(True, None), critical=False).sign(key, hashes.SHA256())
    bundle = "\ufeff# Autorité\r\n".encode() + bare.public_bytes(serialization.Encoding.PEM)
    assert await seen(lab.api(await lab.serve() | {"certificate-authority-data": b64(bundle)}))
    context = tls.client_context(bundle, False, b"", b"")
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.cert_store_stats()["x509"] == 1  # none of the system's


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_a_proxy_is_logged_in_to_and_keeps_the_tls_server_name(lab, scheme):
    cluster = await lab.serve(tls=lab.tls(["kubernetes"]))
    proxy = await lab.proxy(scheme, cluster)
    cluster |= {"proxy-url": f"{scheme}://pat:hunter%402@{proxy.address}", "tls-server-name": "kubernetes"}
    headers = (await seen(lab.api(cluster, {"token": "t"})))["headers"]
    assert (proxy.logins, headers["Authorization"]) == ([b"pat:hunter@2"], "Bearer t")
    assert "Proxy-Authorization" not in headers

    proxy.refusing = True
    with pytest.raises(Unreachable, match=f"through {proxy.address}: the proxy") as raised:
        await seen(lab.api(cluster))
    assert "hunter" not in str(raised.value)
    with pytest.raises(Unreachable, match=r"through .*: connection refused"):
        await seen(lab.api(cluster | {"proxy-url": f"{scheme}://127.0.0.1:{lab.dead_port()}"}))


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("api.example.test", "", True),
        ("localhost:6443", "", False),
        ("127.0.0.2", "", False),
        ("[::1]:6443", "", False),
        ("api.example.test", "*", False),
        ("api.example.test", "other, EXAMPLE.test", False),
        ("api.example.test", "*.example.test", False),
        ("example.test", ".example.test", True),
        ("badexample.test", "example.test", True),
        ("example.test", "example.test:443", False),
        ("example.test:6443", "example.test:443", True),
        ("192.0.2.7", "example.test,192.0.2.0/24", False),
        ("192.0.2.7", "2.7,198.51.100.0/24,::/0", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
    ],
)
def test_the_environments_proxy_applies_as_for_kubectl(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", no_proxy)
    proxy = network.proxy_for(Cluster(server=f"https://{server}"))
    assert (proxy and str(proxy)) == ("http://127.0.0.1:3128" if proxied else None)


async def test_a_stream_that_keeps_talking_outlives_its_idle_time(lab):
    api = lab.api(await lab.serve(streaming(*[b"x"] * 30, then="end", pause=0.05)))
    assert await drain(api, idle=1) == b"x" * 30


@pytest.mark.parametrize(("then", "cause"), [("wait", "silent for 0.5 s"), ("cut", "cut off")])
async def test_a_stream_that_the_server_did_not_end_is_unreachable(lab, then, cause):
    with pytest.raises(Unreachable, match=cause):
        await drain(lab.api(await lab.serve(streaming(b"x", then=then))), idle=0.5)


async def test_an_unread_stream_holds_the_server_back_and_is_not_idle(lab):
    written, total = 0, 64

    async def handler(request):
        nonlocal written
        response = web.StreamResponse()
        await response.prepare(request)
        while written < total:
            await response.write(b"x" * (1 << 20))
            written += 1
        return response

    async with lab.api(await lab.serve(handler)).stream("/", idle=1) as stream:
        await asyncio.sleep(1.5)
        assert written < total / 2
        assert sum([len(chunk) async for chunk in stream]) == total << 20


async def test_more_streams_than_a_default_pool_holds_are_open_at_once(lab):
    api = lab.api(await lab.serve(streaming(b"x"), tls=False))
    barrier = asyncio.Barrier(120)

    async def watch():
        async with api.stream("/watch", idle=30) as stream:
            await barrier.wait()
            return stream.headers["audit-id"]

    assert await asyncio.gather(*(watch() for _ in range(120))) == ["7"] * 120
    await until(lambda: not connections_to(api.context.server))


async def test_a_reset_ends_all_that_waits_on_a_dead_path(lab):
    cluster = await lab.serve(streaming(b"x"))
    proxy = await lab.proxy("http", cluster)
    api = lab.api(cluster | {"proxy-url": proxy.address})
    async with api.stream("/watch", idle=600) as read, api.stream("/watch", idle=600) as unread:
        assert await anext(read) == b"x"
        await seen(api)
        proxy.frozen = True
        # One request takes the pooled connection, and the other hangs in its handshake.
        waiting = asyncio.gather(anext(read), seen(api), seen(api), return_exceptions=True)
        await until(lambda: len(connections_to(proxy.address)) == 4)
        async with asyncio.timeout(20):
            await api.reset()
            assert [type(each) for each in await waiting] == [Unreachable] * 3
            await until(lambda: not connections_to(proxy.address))
        with pytest.raises(Unreachable, match="dropped"):
            await anext(unread)
    proxy.frozen = False
    assert await seen(api)


async def test_connections_are_reused_and_kept_alive_until_the_client_closes(lab):
    api = lab.api(await lab.serve(answering(status=500)))
    for _ in range(3):
        with pytest.raises(ApiError):
            await seen(api)
    [connection] = connections_to(api.context.server)
    with socket.fromfd(connection.fd, socket.AF_INET, socket.SOCK_STREAM) as sock:
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    await api.close()
    with pytest.raises(Unreachable, match="closed"):
        await seen(api)
    assert not connections_to(api.context.server)

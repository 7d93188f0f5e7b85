"""HTTP as clients other than Go's speak it, and as nobody should."""

import json
import random
import re
import socket
from urllib.parse import quote, urlsplit

import pytest

from tests.hubs import METADATA, PATIENCE, TABLE

LIVEZ = b"GET /livez HTTP/1.1\r\nHost: hub\r\n"
CLOSE = LIVEZ + b"Connection: close\r\n\r\n"


def exchange(hub, *pieces):
    """All that comes back until the hub closes the connection."""
    plain = socket.create_connection(("127.0.0.1", urlsplit(hub.url).port), PATIENCE)
    with hub.ssl_context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        for piece in pieces:
            connection.sendall(piece.replace(b"TOKEN", hub.token.encode()))
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def statuses(answers):
    return [int(code) for code in re.findall(rb"HTTP/1.1 (\d{3})", answers)]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        pytest.param([bytes([byte]) for byte in CLOSE], [200], id="a byte at a time"),
        pytest.param([LIVEZ + b"\r\nGET /api HTTP/1.1\r\n\r\n" + CLOSE], [200, 401, 200], id="pipelined"),
        pytest.param(
            [b"POST /api HTTP/1.1\r\nContent-Length: 9\r\n\r\nGET / 1.1", CLOSE], [401, 200], id="a body"
        ),
        pytest.param([b"HEAD /livez HTTP/1.1\r\n\r\n", CLOSE], [200, 200], id="HEAD"),
        pytest.param([LIVEZ + b"Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"], [200], id="an upgrade"),
        pytest.param([b"\x00nonsense\r\n\r\n"], [400], id="not HTTP"),
        pytest.param(
            [LIVEZ + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"], [400], id="two framings"
        ),
        pytest.param([b"GET /" + b"x" * 70_000 + b" HTTP/1.1\r\n\r\n"], [431], id="a long URL"),
        pytest.param([LIVEZ + b"X: " + b"x" * 70_000 + b"\r\n\r\n"], [431], id="a long header"),
        pytest.param([LIVEZ + b"X: " + b"x" * 70_000], [431], id="a header without end"),
        pytest.param([b"PUT / HTTP/1.1\r\nContent-Length: 4000000\r\n\r\n"], [413], id="a long body"),
    ],
)
def test_requests_are_answered_in_order_or_refused(fleet, pieces, expected):
    assert statuses(exchange(fleet, *pieces)) == expected


def test_an_http_1_0_client_gets_a_stream_without_chunks(fleet):
    request = (
        b"GET /api/v1/namespaces?watch=1&timeoutSeconds=1 HTTP/1.0\r\nAuthorization: Bearer TOKEN\r\n\r\n"
    )
    lines = exchange(fleet, request).partition(b"\r\n\r\n")[2].splitlines()
    assert {json.loads(line)["type"] for line in lines} == {"ADDED"}


def test_no_path_or_parameter_gives_an_internal_error(fleet):
    chance = random.Random(0)
    junk = [
        "",
        "@",
        "@prod",
        "a@prod",
        ".",
        "..",
        "/",
        "\0",
        "é",
        "\U0010ffff",
        '"',
        "-1",
        "0",
        "9" * 19,
        "true",
        "%",
    ]
    segments = [*junk, "namespaces", "default", "pods", "nodes", "status", "members", "v1", "prod"]
    roots = [
        "/api/v1",
        "/api/v1/namespaces",
        "/clusters/prod/api/v1",
        "/apis",
        "/openapi/v3",
        "/clusters",
        "",
    ]
    names = ["limit", "continue", "resourceVersion", "resourceVersionMatch", "labelSelector", "includeObject"]
    seen = set()
    for _ in range(600):
        path = "/".join(
            [chance.choice(roots), *(quote(s, safe="") for s in chance.sample(segments, chance.randrange(4)))]
        )
        params = {name: chance.choice(junk) for name in chance.sample(names, chance.randrange(3))}
        params["fieldSelector"] = chance.choice(
            ["", "metadata.name=", "metadata.namespace!="]
        ) + chance.choice(junk)
        live = {"Kubebraid-Live": "true"} if chance.random() < 0.2 else {}
        answer = fleet.ask(
            path or "/", chance.choice(["*/*", TABLE, METADATA, ";=,"]), headers=live, **params
        )
        assert answer.status != 500, (path, params, live)
        seen.add(answer.status)
    assert seen >= {200, 400, 404, 406}

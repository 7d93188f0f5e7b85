"""The front door: authentication, and the way from a request to its handler."""

import asyncio
import hmac
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubebraid.hub.hub import Hub
from kubebraid.kube.fleet import HUB_HEADER, LIVE_HEADER, MEMBERS
from kubebraid.kube.status import (
    ApiError,
    BadRequest,
    Forbidden,
    MethodNotAllowed,
    NotFound,
    Unauthorized,
    Unavailable,
)
from kubebraid.server import access, discovery, proxy, reads, watches
from kubebraid.server.connection import Connection, Request
from kubebraid.server.exchange import Exchange
from kubebraid.server.formats import negotiate
from kubebraid.server.options import parse_options
from kubebraid.server.routes import Route, no_such_path, parse_route
from kubebraid.server.views import View, find_journal, require_member
from kubebraid.store.contract import StoreError

log = logging.getLogger(__name__)

_BACKLOG = 4096
_HEALTH = (["livez"], ["readyz"], ["healthz"])
_LIVE = LIVE_HEADER.lower().encode()


class App:
    def __init__(self, hub: Hub, token: str) -> None:
        self._hub = hub
        self._token = token.encode()
        self._headers = f"Cache-Control: no-cache, private\r\n{HUB_HEADER}: {hub.id}\r\n".encode()

    async def handle(self, connection: Connection, request: Request) -> None:
        exchange = Exchange(connection, request, self._headers)
        try:
            if request.fault:
                raise _unreadable(*request.fault)
            route = parse_route(exchange.path)
            scheme, _, token = request.headers.get(b"authorization", b"").partition(b" ")
            known = scheme.lower() == b"bearer" and hmac.compare_digest(token, self._token)
            if not known and (route.cluster or route.segments not in _HEALTH):
                raise Unauthorized("Unauthorized")
            await self._dispatch(exchange, route)
        except ApiError as error:
            exchange.refuse(error)
        except StoreError as error:
            exchange.refuse(Unavailable(str(error)))
        except Exception:
            log.exception("failed to answer %r", exchange.path)
            exchange.refuse(ApiError("internal error: see the hub's log"))

    async def _dispatch(self, exchange: Exchange, route: Route) -> None:
        hub, method = self._hub, exchange.request.method
        if route.cluster:
            require_member(hub, route.cluster)
        if not route.resource and route.segments in _HEALTH:
            exchange.content_type = "text/plain; charset=utf-8"
            return exchange.reply(b"ok")
        if method != b"GET":
            return await self._act(exchange, route)
        if route.resource:
            return await self._read(exchange, route)
        match route.segments:
            case ["api" | "apis", *_]:
                return await discovery.discover(exchange, hub, route)
            case ["version"]:
                return await discovery.version(exchange, hub, route)
            case ["openapi", *_]:
                return await proxy.openapi(exchange, hub, route)
        raise no_such_path()

    async def _act(self, exchange: Exchange, route: Route) -> None:
        method = exchange.request.method
        if method not in (b"POST", b"PUT", b"PATCH", b"DELETE"):
            raise MethodNotAllowed("the server does not allow this method on the requested resource")
        if method == b"POST" and route.resource == access.REVIEWS:
            return access.review(exchange)
        if (method, route.resource, route.subresource) != (b"POST", MEMBERS.id, "forget"):
            raise Forbidden("the hub is read-only: make changes with the cluster's own kubeconfig")
        await self._hub.forget(route.name)
        return exchange.json({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})

    async def _read(self, exchange: Exchange, route: Route) -> None:
        view = View(self._hub, await find_journal(self._hub, route), route)
        resource = view.journal.resource
        if route.subresource and (route.subresource != "status" or "status" not in resource.subresources):
            raise NotFound(
                f"the hub does not serve {resource.plural}/{route.subresource}: ask the cluster itself"
            )
        if route.name and resource.namespaced and not route.namespace:
            raise no_such_path()
        options = parse_options(exchange.query, route.watch) if route.watch or not route.name else None
        listing = options is not None and not options.watch
        form = negotiate(view, exchange.header(b"accept"), exchange.query.get("includeObject", ""), listing)
        if exchange.header(_LIVE) == "true":
            if options and options.watch:
                raise BadRequest(f"{LIVE_HEADER} applies to gets and lists only")
            return await proxy.live_read(exchange, view, form)
        if not options:
            return await reads.get(exchange, view, form)
        return await (watches.watch if options.watch else reads.list_)(exchange, view, form, options)


def _unreadable(code: int, message: str) -> ApiError:
    error = BadRequest(message)
    error.code = code
    return error


@asynccontextmanager
async def serving(hub: Hub, token: str, listener: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
    """Serve the hub until the block ends. Clients resume their watches, so none is waited for."""
    app, connections = App(hub, token), set[Connection]()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(app.handle, connections), sock=listener, ssl=tls, backlog=_BACKLOG
    )
    try:
        yield
    finally:
        server.close()
        tasks = [connection.task for connection in connections]
        for connection in list(connections):
            connection.abort()
        await asyncio.gather(*tasks, return_exceptions=True)

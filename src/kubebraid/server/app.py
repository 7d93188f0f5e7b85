"""The front door: authentication, and the way from a request to its handler."""

import asyncio
import hmac
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from multidict import CIMultiDict

from kubebraid.hub.hub import Hub
from kubebraid.kube.fleet import HUB_HEADER, LIVE_HEADER, MEMBERS
from kubebraid.kube.status import ApiError, BadRequest, Forbidden, NotFound, Unauthorized, Unavailable
from kubebraid.server import discovery, proxy, reads, watches
from kubebraid.server.formats import negotiate
from kubebraid.server.options import parse_options
from kubebraid.server.responses import JSON, Exchange
from kubebraid.server.routes import Route, no_such_path, parse_route
from kubebraid.server.views import View, find_journal, require_member
from kubebraid.store.contract import StoreError

log = logging.getLogger(__name__)

MAX_URL_BYTES = 32 << 10
_BACKLOG = 4096
_HEALTH = (["livez"], ["readyz"], ["healthz"])


class App:
    def __init__(self, hub: Hub, token: str) -> None:
        self._hub = hub
        self._token = token.encode()
        self._headers = CIMultiDict(
            {"Content-Type": JSON, "Cache-Control": "no-cache, private", HUB_HEADER: hub.id}
        )

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = Exchange(request, self._headers.copy())
        try:
            route = parse_route(request.rel_url.raw_path)
            if route.segments in _HEALTH and not route.cluster:
                return _healthy(exchange)
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                token.encode(errors="replace"), self._token
            ):
                raise Unauthorized("Unauthorized")
            return await self._dispatch(exchange, route)
        except ApiError as error:
            return exchange.refuse(error)
        except StoreError as error:
            return exchange.refuse(Unavailable(str(error)))
        except ConnectionError:  # the client has gone
            return exchange.refuse(Unavailable("the connection was lost"))
        except Exception:
            log.exception("failed to answer %r", request.rel_url.raw_path)
            return exchange.refuse(ApiError("internal error: see the hub's log"))

    async def _dispatch(self, exchange: Exchange, route: Route) -> web.StreamResponse:
        hub, method = self._hub, exchange.request.method
        if route.cluster:
            require_member(hub, route.cluster)
        if method != "GET":
            if (method, route.resource, route.subresource) != ("POST", MEMBERS.id, "forget"):
                raise Forbidden("the hub is read-only: make changes with the cluster's own kubeconfig")
            await hub.forget(route.name)
            return exchange.json({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
        if route.resource:
            return await self._read(exchange, route)
        match route.segments:
            case ["api" | "apis", *_]:
                return await discovery.discover(exchange, hub, route)
            case ["version"]:
                return await discovery.version(exchange, hub, route)
            case ["openapi", *_]:
                return await proxy.openapi(exchange, hub, route)
            case health if health in _HEALTH:
                return _healthy(exchange)
        raise no_such_path()

    async def _read(self, exchange: Exchange, route: Route) -> web.StreamResponse:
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
        form = negotiate(view, exchange.accept, exchange.query.get("includeObject", ""), listing)
        if exchange.request.headers.get(LIVE_HEADER) == "true":
            if options and options.watch:
                raise BadRequest(f"{LIVE_HEADER} applies to gets and lists only")
            return await proxy.live_read(exchange, view, form)
        if not options:
            return await reads.get(exchange, view, form)
        return await (watches.watch if options.watch else reads.list_)(exchange, view, form, options)


def _healthy(exchange: Exchange) -> web.Response:
    exchange.headers["Content-Type"] = "text/plain; charset=utf-8"
    return exchange.reply(b"ok")


@asynccontextmanager
async def serving(hub: Hub, token: str, listener: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
    """Serve the hub until the block ends. Clients resume their watches, so none is waited for."""
    protocol = web.Server(
        App(hub, token).handle, handler_cancellation=True, access_log=None, max_line_size=MAX_URL_BYTES
    )
    server = await asyncio.get_running_loop().create_server(
        protocol, sock=listener, ssl=tls, backlog=_BACKLOG
    )
    try:
        yield
    finally:
        server.close()
        for connection in protocol.connections:
            if connection.transport:
                connection.transport.abort()
        await protocol.shutdown(timeout=1)

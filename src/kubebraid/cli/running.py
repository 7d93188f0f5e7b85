"""Running a controller as a command. Its options are `options.add_controller_options`."""

import argparse
import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

from aiohttp import web
from prometheus_client import Gauge
from prometheus_client.aiohttp import make_aiohttp_handler

from kubebraid import (
    ApiError,
    Fleet,
    KubeconfigError,
    LeadershipLost,
    UnknownCluster,
    UnknownResource,
    Unreachable,
    leadership,
)
from kubebraid.cli import CommandError
from kubebraid.cli.process import run_until_signalled

log = logging.getLogger(__name__)

_EXPECTED = (ApiError, KubeconfigError, LeadershipLost, UnknownCluster, UnknownResource, Unreachable)

_CLUSTERS = Gauge("kubebraid_controller_clusters", "Clusters in the fleet, reachable or not.")
_LEADING = Gauge("kubebraid_controller_leading", "1 while this process works, 0 while it awaits the Lease.")


class Service(Protocol):
    """What a command runs. It may read once it is made, so that a standby is warm; only `run` writes.

    Its metrics are those in prometheus-client's default registry.
    """

    async def synced(self) -> object:
        """Return once the first lists have ended. From then on, /readyz passes."""

    async def run(self) -> None:
        """Work until `stop`. It is cancelled when the Lease is lost, or on a second signal."""

    def stop(self) -> None:
        """Start nothing new, and let `run` return."""


def run_controller(
    options: argparse.Namespace,
    build: Callable[[Fleet], Service],
    *,
    clusters: Sequence[str] = (),
    lease_cluster: Callable[[Fleet], str] | None = None,
) -> int:
    """Connect to the clusters that match the globs, and run `build(fleet)` until a signal.

    `lease_cluster` gives the default of --lease-cluster, which is otherwise the only cluster.
    """

    async def main() -> None:
        async with AsyncExitStack() as stack:
            ready = asyncio.Event()
            if options.health_listen:
                await stack.enter_async_context(_serving_health(options.health_listen, ready))
            connecting = Fleet.connect(options.kubeconfig, clusters=clusters, direct=options.direct)
            fleet = await stack.enter_async_context(connecting)
            if fleet.read_only and not getattr(options, "dry_run", False):
                raise CommandError(
                    "a hub takes no writes: give the clusters' own kubeconfig as --direct FILE"
                )
            if clusters and not fleet.clusters:
                raise CommandError(f"no cluster or context matches {' or '.join(map(repr, clusters))}")
            _CLUSTERS.set_function(lambda: len(fleet.clusters))
            service = build(fleet)
            announcing = asyncio.create_task(_announce(service, ready))
            stack.callback(announcing.cancel)
            leading = asyncio.Event()

            async def work() -> None:
                async with AsyncExitStack() as term:
                    if options.leader_elect:
                        home = options.lease_cluster or (lease_cluster or _only_cluster)(fleet)
                        lease = options.lease_namespace, options.lease_name
                        candidacy = leadership(fleet.cluster(fleet.name_of(home)), *lease)
                        log.info("waiting for the Lease %s/%s in %s", *lease, home)
                        identity = await term.enter_async_context(candidacy)
                        log.info("leading as %s", identity)
                    leading.set()
                    await service.run()

            _LEADING.set_function(leading.is_set)
            # In a task of its own, so that a signal lets it finish while a lost Lease ends it at once.
            working = asyncio.create_task(work())
            try:
                await asyncio.wait([working])
            except asyncio.CancelledError:
                announcing.cancel()
                ready.clear()
                if leading.is_set():
                    service.stop()
                else:
                    working.cancel()
            await working

    return run_until_signalled(main(), _EXPECTED)


def _only_cluster(fleet: Fleet) -> str:
    if len(fleet.clusters) != 1:
        raise CommandError(f"--leader-elect needs --lease-cluster, one of: {', '.join(fleet.clusters)}")
    return next(iter(fleet.clusters))


async def _announce(service: Service, ready: asyncio.Event) -> None:
    await service.synced()
    ready.set()


@asynccontextmanager
async def _serving_health(address: tuple[str, int], ready: asyncio.Event) -> AsyncIterator[None]:
    async def livez(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready.is_set() else web.Response(status=503, text="not ready")

    app = web.Application()
    app.add_routes(
        [web.get("/livez", livez), web.get("/readyz", readyz), web.get("/metrics", make_aiohttp_handler())]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        site = web.TCPSite(runner, *address)
        try:
            await site.start()
        except OSError as error:
            raise CommandError(f"cannot listen at {site.name}: {error.strerror}") from None
        log.info("health and metrics at %s", site.name)
        yield
    finally:
        await runner.cleanup()

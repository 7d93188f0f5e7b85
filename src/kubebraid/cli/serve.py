"""`kubebraid serve`."""

import argparse
import asyncio
import gc
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from kubebraid.cli import CommandError, terminal
from kubebraid.cli.arguments import default_data_dir
from kubebraid.cli.process import run_until_signalled
from kubebraid.hub.config import parse_retention
from kubebraid.hub.config_file import ConfigError
from kubebraid.hub.hub import Hub
from kubebraid.hub.sources import Sources
from kubebraid.server.app import serving
from kubebraid.server.home import LOOPBACK, Home, HomeError
from kubebraid.store import open_store
from kubebraid.store.contract import StoreError

HUB_ERRORS = (ConfigError, HomeError, StoreError)

_KUBECONFIG_SECONDS = 0.5


def run(options: argparse.Namespace) -> int:
    if options.retention:
        try:
            parse_retention(options.retention)
        except ValueError as error:
            raise CommandError(f"--{error}") from None
    folder = (options.data_dir or default_data_dir()).absolute()
    resources = tuple(name for names in options.resource for name in names.split(",") if name)
    sources = Sources(
        tuple(options.kubeconfig), tuple(options.context), options.config, resources, options.retention
    )

    if not options.context and sys.stdin.isatty() and not (folder / "kubeconfig").exists():
        with suppress(ConfigError):  # starting the hub reports it
            if groups := sources.read().groups:
                terminal.confirm(groups)

    async def serve() -> None:
        async with running_hub(folder, sources, options.listen, options.store) as (hub, home):
            print(f"Serving at {home.url}. In another terminal:\n")
            print(
                f"  export KUBECONFIG={shlex.quote(str(home.kubeconfig))}\n  kubectl get pods -A\n",
                flush=True,
            )
            await terminal.show_first_sync(hub)
            await asyncio.Event().wait()

    return run_until_signalled(serve(), HUB_ERRORS)


@asynccontextmanager
async def running_hub(
    folder: Path, sources: Sources, address: tuple[str, int] | None = None, store_url: str | None = None
) -> AsyncIterator[tuple[Hub, Home]]:
    async with AsyncExitStack() as stack:
        home = stack.enter_context(closing(Home(folder)))
        sources.is_own = home.is_own
        store = open_store(store_url or f"sqlite:{folder / 'store.db'}")
        stack.push_async_callback(store.close)
        listener, tls = home.listen(*address or (LOOPBACK, None))
        stack.enter_context(listener)
        hub = await stack.enter_async_context(Hub(store, sources).running())
        await stack.enter_async_context(serving(hub, home.token, listener, tls))
        home.write_kubeconfig(hub.members)
        stack.callback(asyncio.create_task(_keep_kubeconfig(hub, home)).cancel)
        gc.freeze()
        yield hub, home


async def _keep_kubeconfig(hub: Hub, home: Home) -> None:
    written = set(hub.members)
    while True:
        await asyncio.sleep(_KUBECONFIG_SECONDS)
        if written != hub.members.keys():
            with suppress(HomeError):  # the store reports a full disk, and this is tried again
                home.write_kubeconfig(hub.members)
                written = set(hub.members)

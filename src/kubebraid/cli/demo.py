"""`kubebraid demo`."""

import argparse
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor

from kubebraid.cli import CommandError, terminal
from kubebraid.cli.process import run_until_signalled
from kubebraid.cli.serve import HUB_ERRORS, running_hub
from kubebraid.hub.config import DEFAULT
from kubebraid.hub.sources import Sources
from kubebraid.server.home import LOOPBACK
from kubebraid.testing import BinaryNotFound, ControlPlane, StartupError, demo, find_binary


def run(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        kubectl = find_binary("kubectl")
        with ControlPlane() as plane:
            print(f"Starting three real API servers: {', '.join(demo.CLUSTERS)} ...", flush=True)
            with ThreadPoolExecutor() as threads:
                list(threads.map(demo.populate, plane.start(*demo.CLUSTERS)))
            return run_until_signalled(_serve(plane, str(kubectl.parent)), HUB_ERRORS)
    except (BinaryNotFound, StartupError) as error:
        raise CommandError(error) from None


async def _serve(plane: ControlPlane, binaries: str) -> None:
    members = plane.write_kubeconfig(plane.folder / "members.kubeconfig")
    sources = Sources((members,), resources=(DEFAULT, "events", *demo.RESOURCES))
    async with running_hub(plane.folder / "hub", sources, (LOOPBACK, 0)) as (hub, home):
        await terminal.show_first_sync(hub)
        setup = f'export KUBECONFIG={shlex.quote(str(home.kubeconfig))} PATH="$PATH":{shlex.quote(binaries)}'
        print("\nIn another terminal, try:\n", *(f"  {line}" for line in (setup, *demo.COMMANDS)), sep="\n")
        print(f"\nTo change the clusters themselves, use --kubeconfig {shlex.quote(str(members))}")
        print("Ctrl-C ends the demo and removes everything.", flush=True)
        await demo.churn(plane.clusters)

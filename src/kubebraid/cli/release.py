"""`kubebraid release`."""

import argparse

from kubebraid import ApiError, Fleet, KubeconfigError, UnknownCluster, UnknownResource, Unreachable
from kubebraid.cli import CommandError
from kubebraid.cli.process import run_until_signalled
from kubebraid.controllers.sync import SyncError, release

_EXPECTED = (ApiError, KubeconfigError, SyncError, UnknownCluster, UnknownResource, Unreachable)
_COUNTED = {
    "objects": "objects freed of the finalizer",
    "crds": "empty CRDs deleted",
    "copies": "copies deleted",
    "namespaces": "namespaces deleted in the super cluster",
}


def run(options: argparse.Namespace) -> int:
    if options.gone and not options.delete_copies:
        raise CommandError("--gone leaves nothing to do without --delete-copies")
    finished = False

    async def main() -> None:
        nonlocal finished
        async with Fleet.connect(options.kubeconfig, clusters=[options.super, options.tenant]) as fleet:
            done = await release(
                fleet.cluster(fleet.name_of(options.super)),
                options.tenant if options.gone else fleet.cluster(fleet.name_of(options.tenant)),
                resources=options.resource,
                delete_copies=options.delete_copies,
                dry_run=options.dry_run,
            )
        print(f"{'would release' if options.dry_run else 'released'} {options.tenant}")
        for key, count in done.items():
            print(f"  {_COUNTED[key]}: {count}")
        finished = True

    run_until_signalled(main(), _EXPECTED)
    if not finished:
        raise CommandError(f"interrupted: run this again to finish releasing {options.tenant}")
    return 0

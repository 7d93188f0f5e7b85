"""The options of `kubebraid sync` and `kubebraid release`."""

import argparse
from collections.abc import Callable

from kubebraid.cli.options import add_controller_options, duration, path


def add(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    sync = command("sync", "offer a super cluster's CRDs in tenant clusters, and sync their objects")
    _add_shared(sync)
    sync.add_argument(
        "--tenant", nargs="+", action="extend", required=True, metavar="GLOB", help="the tenants' contexts"
    )
    kinds = sync.add_mutually_exclusive_group()
    kinds.add_argument(
        "--resource", nargs="+", action="extend", metavar="NAME",
        help="what to sync, such as configmaps or '*.example.com'; "
        "'default' is every kind that is published or has a custom syncer",
    )  # fmt: skip
    kinds.add_argument("--crds-only", action="store_true", help="publish the CRDs, and sync no objects")
    sync.add_argument(
        "--metadata", nargs="+", action="extend", default=[], metavar="GLOB",
        help="keys of labels and annotations that go down, besides those without a prefix",
    )  # fmt: skip
    sync.add_argument(
        "--plugin", action="append", default=[], metavar="MODULE:CLASS",
        help="a custom syncer, besides the installed ones; FILE.py:CLASS works too",
    )  # fmt: skip
    sync.add_argument(
        "--patrol", type=duration, default="5m", metavar="DURATION",
        help="the time between checks of every object (default: %(default)s)",
    )  # fmt: skip
    add_controller_options(sync, lease_name="kubebraid-sync")

    release = command("release", "stop syncing a tenant, and remove the finalizers and empty CRDs from it")
    release.add_argument("tenant", metavar="TENANT", help="its context")
    _add_shared(release)
    release.add_argument("--kubeconfig", type=path, metavar="FILE", help="(default: as kubectl)")
    release.add_argument(
        "--resource", nargs="+", action="extend", default=[], metavar="NAME",
        help="built-in resources that were synced, besides ConfigMaps and Secrets",
    )  # fmt: skip
    release.add_argument(
        "--delete-copies", action="store_true",
        help="also delete its copies and its namespaces in the super cluster, with all that they hold",
    )  # fmt: skip
    release.add_argument(
        "--gone", action="store_true",
        help="with --delete-copies: the tenant no longer exists, so do not contact it; "
        "TENANT is the name in its copies' annotations",
    )  # fmt: skip


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--super", required=True, metavar="CONTEXT", help="the cluster that runs the operators"
    )
    command.add_argument("--dry-run", action="store_true", help="log each write instead of sending it")

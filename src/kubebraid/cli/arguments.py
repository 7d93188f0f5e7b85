"""The commands and their options."""

import argparse
import os
from pathlib import Path

from kubebraid.cli import node_delay_options, sync_arguments
from kubebraid.cli.options import address, path


def default_data_dir() -> Path:
    if chosen := os.environ.get("KUBEBRAID_DATA_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "kubebraid"


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="kubebraid", description="One watch for all your Kubernetes clusters."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    serve = command("serve", "mirror the clusters of a kubeconfig, and serve them as one")
    serve.add_argument(
        "--kubeconfig", type=path, action="append", default=[], metavar="FILE",
        help="the clusters to mirror; several are merged (default: as kubectl)",
    )  # fmt: skip
    serve.add_argument(
        "--context", nargs="+", action="extend", default=[], metavar="GLOB",
        help="mirror only these contexts (default: all)",
    )  # fmt: skip
    serve.add_argument(
        "--resource", nargs="+", action="extend", default=[], metavar="NAME",
        help="what to mirror, such as pods, deploy or '*.argoproj.io'; "
        "'default' is the usual workloads, services, nodes and volumes",
    )  # fmt: skip
    serve.add_argument(
        "--config", type=path, metavar="FILE", help="restrictions, and clusters' names and labels"
    )
    _add_data_dir(serve)
    serve.add_argument(
        "--listen",
        type=address,
        metavar="HOST:PORT",
        help="(default: 127.0.0.1, on the same port as last time)",
    )
    serve.add_argument(
        "--store", metavar="URL", help="sqlite:PATH or memory: (default: a file in the data folder)"
    )
    serve.add_argument("--retention", default="", metavar="DURATION", help="history to keep (default: 24h)")

    command("demo", "serve three real throwaway clusters whose workloads keep changing")

    status = command("status", "show how each cluster is mirrored; fails unless all are ready and synced")
    status.add_argument("--wait", action="store_true", help="wait until they are")
    status.add_argument(
        "--timeout", type=float, default=300, metavar="SECONDS", help="for --wait (default: 300)"
    )
    _add_hub_options(status)

    forget = command("forget", "remove a cluster that has left the kubeconfig, without waiting an hour")
    forget.add_argument("name", metavar="NAME")
    _add_hub_options(forget)

    node_delay_options.add(
        command("node-delays", "give each Node its turn, so that its agent watches no other")
    )
    sync_arguments.add(command)
    return root


def _add_data_dir(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--data-dir", type=path, metavar="DIR", help="the hub's folder (default: ~/.local/state/kubebraid)"
    )


def _add_hub_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--kubeconfig", type=path, metavar="FILE", help="a hub's (default: the local hub's)")
    _add_data_dir(command)

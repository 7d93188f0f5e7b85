"""Options that several commands share. Imports nothing heavy, so that help is instant."""

import argparse
from pathlib import Path

from kubebraid.kube.durations import parse_duration


def path(text: str) -> Path:
    return Path(text).expanduser()


def address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def duration(text: str) -> int:
    """In nanoseconds."""
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def add_controller_options(command: argparse.ArgumentParser, lease_name: str) -> None:
    """What `running.run_controller` reads."""
    command.add_argument(
        "--kubeconfig", type=path, metavar="FILE",
        help="the clusters' own, or a hub's (default: as kubectl, then the pod's service account)",
    )  # fmt: skip
    command.add_argument(
        "--direct", type=path, metavar="FILE",
        help="with a hub's --kubeconfig: the clusters' own, through which to write",
    )  # fmt: skip
    command.add_argument(
        "--health-listen", type=address, metavar="HOST:PORT",
        help="serve /livez, /readyz and /metrics here, over plain HTTP (default: off)",
    )  # fmt: skip
    election = command.add_argument_group("leader election")
    election.add_argument("--leader-elect", action="store_true", help="work only while holding a Lease")
    election.add_argument("--lease-cluster", metavar="NAME", help="the cluster that keeps the Lease")
    election.add_argument(
        "--lease-namespace", default="kube-system", metavar="NAME", help="(default: %(default)s)"
    )
    election.add_argument("--lease-name", default=lease_name, metavar="NAME", help="(default: %(default)s)")

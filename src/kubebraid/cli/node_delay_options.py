"""The options of `kubebraid node-delays`."""

import argparse

from kubebraid.cli.options import add_controller_options, duration
from kubebraid.kube.nodes import DELAY_ANNOTATION


def add(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--context", nargs="+", action="extend", default=[], metavar="GLOB",
        help="annotate the Nodes of only these contexts (default: all)",
    )  # fmt: skip
    command.add_argument(
        "--min", type=duration, default="0s", metavar="DURATION",
        help="the first Node's delay (default: %(default)s)",
    )  # fmt: skip
    command.add_argument(
        "--max", type=duration, default="5m", metavar="DURATION",
        help="what the last Node's delay approaches (default: %(default)s)",
    )  # fmt: skip
    command.add_argument(
        "--annotation", default=DELAY_ANNOTATION, metavar="KEY", help="(default: %(default)s)"
    )
    add_controller_options(command, lease_name="kubebraid-node-delays")

"""`kubebraid node-delays`."""

import argparse

from kubebraid.cli import CommandError
from kubebraid.cli.running import run_controller
from kubebraid.controllers.node_delays import NodeDelays, Spread


def run(options: argparse.Namespace) -> int:
    try:
        spread = Spread(options.min, options.max, options.annotation)
    except ValueError as error:
        raise CommandError(error) from None
    return run_controller(options, lambda fleet: NodeDelays(fleet, spread), clusters=options.context)

"""`kubebraid node-delays`."""

import argparse

from kubebraid.cli import CommandError
from kubebraid.cli.running import run_controller
from kubebraid.client.kubeconfig import default_paths
from kubebraid.controllers.node_delays import NodeDelays, Spread


def run(options: argparse.Namespace) -> int:
    if not (options.kubeconfig or options.context) and any(path.exists() for path in default_paths()):
        # One's own kubeconfig often holds clusters that nobody meant to write to.
        raise CommandError("say whose Nodes to annotate, with --kubeconfig FILE or --context GLOB")
    try:
        spread = Spread(options.min, options.max, options.annotation)
    except ValueError as error:
        raise CommandError(error) from None
    return run_controller(options, lambda fleet: NodeDelays(fleet, spread), clusters=options.context)

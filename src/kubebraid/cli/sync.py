"""`kubebraid sync`."""

import argparse
import logging
from collections.abc import Iterator

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from kubebraid import Fleet
from kubebraid.cli import CommandError
from kubebraid.cli.running import run_controller
from kubebraid.controllers.sync import Sync, SyncError, load_syncers
from kubebraid.controllers.sync.policy import DEFAULT

log = logging.getLogger(__name__)

_GAUGES = {
    "objects": "A tenant's objects of the kinds that are synced.",
    "waiting": "A tenant's objects that wait for their turn.",
    "refused": "A tenant's objects and CRDs that cannot be synced.",
}


class _Metrics(Collector):
    def __init__(self, sync: Sync) -> None:
        self._sync = sync

    def collect(self) -> Iterator[Metric]:
        writes = CounterMetricFamily("kubebraid_sync_writes", "Writes sent.", labels=["cluster", "verb"])
        for labels, count in self._sync.writes.items():
            writes.add_metric(labels, count)
        yield writes
        for name, counts in self._sync.figures()._asdict().items():
            gauge = GaugeMetricFamily(f"kubebraid_sync_{name}", _GAUGES[name], labels=["tenant"])
            for tenant, count in counts.items():
                gauge.add_metric([tenant], count)
            yield gauge


def run(options: argparse.Namespace) -> int:
    if options.dry_run and options.leader_elect:
        raise CommandError("a dry run must not take the Lease from a real one: leave out --leader-elect")

    def build(fleet: Fleet) -> Sync:
        sync = Sync(
            fleet,
            fleet.name_of(options.super),
            resources=() if options.crds_only else options.resource or [DEFAULT],
            metadata=options.metadata,
            syncers=load_syncers(options.plugin),
            patrol=options.patrol / 1e9,
            dry_run=options.dry_run,
        )
        if len(fleet.clusters) == 1:
            log.warning("no tenant matches %s yet", " or ".join(map(repr, options.tenant)))
        REGISTRY.register(_Metrics(sync))
        return sync

    try:
        return run_controller(
            options,
            build,
            clusters=[options.super, *options.tenant],
            lease_cluster=lambda fleet: fleet.name_of(options.super),
        )
    except SyncError as error:
        raise CommandError(error) from None

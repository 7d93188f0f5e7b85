"""Delivering a fleet's changes. kube-apiserver gets the same writes, and has one event for each."""

from bench import churn, stages
from bench.report import APISERVER, CLUSTERPEDIA, Row
from bench.run import Run, Section
from bench.subjects import Ability, Subject

CPU = Row("watch.cpu", "CPU for a delivered event, many watchers", "µs", {CLUSTERPEDIA: 10, APISERVER: 2})
CROWD = Row("watch.p99", "p99 from write to watcher, many watchers", "ms", {CLUSTERPEDIA: 40})
ALONE = Row("watch.p99_alone", "p99 from write to watcher, one watcher", "ms", {CLUSTERPEDIA: None})


async def measure(run: Run, subject: Subject) -> None:
    rate = run.options.rate / run.options.aliases
    quiet = await churn.unwatched(run, subject, rate)
    alone = await churn.watched(run, subject, rate, 1)
    crowd = await churn.watched(run, subject, rate, run.options.watchers)
    churn.record_delivery_cpu(run, subject, CPU, quiet, crowd)
    for row, watched in ((CROWD, crowd), (ALONE, alone)):
        run.record(row, subject, watched.delay(99), len(watched.delays), watched.note)


SECTION = Section("watch", stages.fleet, Ability.WATCH, [CPU, CROWD, ALONE], measure)

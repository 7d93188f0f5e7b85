"""Rounds of changes to the member, and what they cost a subject."""

import asyncio
import statistics
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random

from bench import expect
from bench.gets import get_each
from bench.report import Row
from bench.run import Run
from bench.subjects import Subject
from bench.watchers import Watcher, watching

# A watcher that is still owed events is given up on after this many seconds without any.
SILENCE = 5
# Writes a second that are far enough apart to be handled alone: kube-apiserver takes about 9 ms over each.
LONE_RATE = 50


@dataclass(frozen=True)
class Round:
    """`changes` counts a write once for each alias, as the subject sees it."""

    cpu: float
    changes: int
    delays: list[float]
    lost: int = 0

    @property
    def note(self) -> str:
        return f"dropped {self.lost:,} of {self.lost + len(self.delays):,} events" if self.lost else ""

    def delay(self, percentile: int) -> float:
        return statistics.quantiles(self.delays, n=100, method="inclusive")[percentile - 1]


async def unwatched(run: Run, subject: Subject, rate: float) -> Round:
    """Change pods with nobody watching, then check that every cluster serves the last stamp of each."""
    before = await subject.cpu_once_idle()
    changes = await run.member.change(_pod_paths(run, rate), rate)
    cpu = await subject.cpu_once_idle() - before
    latest = {change.path: str(change.stamp) for change in changes}
    gets = [(prefix + path, stamp) for prefix in subject.cluster_prefixes for path, stamp in latest.items()]
    get_each(subject.endpoint, gets)
    return Round(cpu, len(changes) * subject.clusters, [])


async def watched(run: Run, subject: Subject, rate: float, count: int) -> Round:
    """Change pods while `count` watchers follow them all, and check that each gets every change once."""
    await subject.cpu_once_idle()
    pods = f"{subject.fleet_prefix}/api/v1/pods"
    app = run.member.pods[0].metadata.labels["app"]
    revision = (await subject.endpoint.get_json(f"{pods}?labelSelector=app={app}"))["metadata"][
        "resourceVersion"
    ]
    async with watching(
        subject.endpoint, [f"{pods}?watch=true&resourceVersion={revision}"] * count
    ) as watchers:
        before = await subject.cpu_once_idle()
        changes = await run.member.change(_pod_paths(run, rate), rate)
        due = [change.stamp for change in changes] * subject.clusters
        await delivery(watchers, len(due) * count)
        cpu = await subject.cpu_once_idle() - before
    lost = sum(watcher.missed(due) for watcher in watchers)
    if not subject.drops_events:
        expect("events that never reached a watcher", lost, 0)
    return Round(cpu, len(due), [delay for watcher in watchers for delay in watcher.delays], lost)


def record_delivery_cpu(run: Run, subject: Subject, row: Row, quiet: Round, crowd: Round) -> None:
    """What watchers add to the cost of the same changes, for each event that they got."""
    run.record(row, subject, (crowd.cpu - quiet.cpu) / len(crowd.delays), len(crowd.delays), crowd.note)


async def delivery(watchers: list[Watcher], events: int) -> None:
    """Wait until the watchers have that many events between them, or have gone without any for too long."""
    clock = asyncio.get_running_loop().time
    seen, deadline = 0, clock() + SILENCE
    while (now := sum(len(watcher.stamps) for watcher in watchers)) < events and clock() < deadline:
        if now > seen:
            seen, deadline = now, clock() + SILENCE
        await asyncio.sleep(0.1)


def _pod_paths(run: Run, rate: float) -> list[str]:
    """Pods from all over the cluster. None comes twice before all have: a subject may merge such changes."""
    paths = [pod.path for pod in run.member.pods]
    Random(0).shuffle(paths)
    return list(islice(cycle(paths), max(2, round(rate * run.options.seconds))))

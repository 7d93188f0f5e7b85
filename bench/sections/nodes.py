"""Watchers that each select one node by name, as kubelets do. A change should not meet the others."""

import math
from collections.abc import Iterator
from itertools import cycle, islice

from bench import churn, expect, workload
from bench.report import TIMES, Row
from bench.run import Run, Section
from bench.subjects import Ability, Launch, Subject, hub
from bench.watchers import watching

# Only this many nodes change, in both rounds, so that every change has exactly one recipient.
FEW = 10

BASE = Row("nodes.few", f"CPU for a change, {FEW} watchers of one node each", "µs")
MANY = Row("nodes.many", "CPU for a change, a watcher for every node", "µs")
GROWTH = Row("nodes.growth", "The second over the first", TIMES, limit=2)


def _stage(run: Run) -> Iterator[Launch]:
    yield hub.launch(run.member, ["c0"], "nodes")


async def _round(run: Run, subject: Subject, count: int) -> churn.Round:
    names = [workload.node_name(number) for number in range(count)]
    paths = [f"/api/v1/nodes/{name}" for name in names]
    nodes = f"{subject.cluster_prefixes[0]}/api/v1/nodes"
    await subject.cpu_once_idle()
    revision = (await subject.endpoint.get_json(f"{nodes}?limit=1"))["metadata"]["resourceVersion"]
    watches = [
        f"{nodes}?watch=true&resourceVersion={revision}&fieldSelector=metadata.name={n}" for n in names
    ]
    writes = math.ceil(churn.LONE_RATE * run.options.seconds)
    async with watching(subject.endpoint, watches) as watchers:
        before = await subject.cpu_once_idle()
        changes = await run.member.change(list(islice(cycle(paths[:FEW]), writes)), churn.LONE_RATE)
        await churn.delivery(watchers, writes)
        cpu = await subject.cpu_once_idle() - before
    for path, watcher in zip(paths, watchers, strict=True):
        due = [change.stamp for change in changes if change.path == path]
        expect(f"events that never reached the watcher of {path}", watcher.missed(due), 0)
    return churn.Round(cpu, writes, [])


async def measure(run: Run, subject: Subject) -> None:
    # The cheaper of a round before and a round after is the base, so that warming up cannot hide growth.
    before, many, after = [await _round(run, subject, count) for count in (FEW, run.options.nodes, FEW)]
    few = min(before, after, key=lambda each: each.cpu)
    run.record(BASE, subject, few.cpu / few.changes, few.changes)
    run.record(MANY, subject, many.cpu / many.changes, many.changes, f"{run.options.nodes:,} watchers")
    run.record(GROWTH, subject, many.cpu / few.cpu, many.changes)


async def prepare(run: Run) -> None:
    await run.member.ensure_nodes(max(FEW, run.options.nodes))


SECTION = Section("nodes", _stage, Ability.WATCH, [BASE, MANY, GROWTH], measure, prepare)

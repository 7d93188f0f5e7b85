"""Gives each Node its turn, once for a cluster, so that no agent has to watch every Node to find its own."""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Counter, Gauge

from kubebraid import (
    ApiError,
    Event,
    Fleet,
    NotFound,
    Object,
    Queue,
    Ref,
    UnknownCluster,
    UnknownResource,
    Unreachable,
)
from kubebraid.kube.durations import format_duration
from kubebraid.kube.nodes import DELAY_ANNOTATION
from kubebraid.kube.selectors import is_label_key

log = logging.getLogger(__name__)

# One join moves nearly every Node's turn. So a pass waits until none has joined or left for the first of
# these, in seconds, though no longer than the second. It also paces a fight with another writer.
QUIET_SECONDS = 1.0
LONGEST_WAIT = 10.0
# The pause after a cluster's first failed pass, and the longest that doubling takes it to, in seconds.
RETRY_SECONDS = (1.0, 60.0)
# The writes in flight to one cluster.
WRITERS = 8
# A pass ends after this many failures in a row, since the trouble is then hardly one Node's.
MOST_FAILURES = 16

_WRITES = Counter("kubebraid_node_delays_writes", "Delays written.", ["cluster"])
_FAILURES = Counter("kubebraid_node_delays_failures", "Writes that failed.", ["cluster"])
_WRONG = Gauge("kubebraid_node_delays_wrong", "Nodes that the latest pass has yet to correct.", ["cluster"])
_GAPS = Gauge("kubebraid_node_delays_unsynced_clusters", "Clusters whose Nodes are missing or stale.")


@dataclass(frozen=True)
class Spread:
    """Delays from `minimum` up to `maximum`, in nanoseconds, and the annotation that holds them."""

    minimum: int
    maximum: int
    annotation: str = DELAY_ANNOTATION

    def __post_init__(self) -> None:
        low, high = format_duration(self.minimum), format_duration(self.maximum)
        if self.minimum < 0:
            raise ValueError(f"the minimum delay, {low}, is negative")
        if self.maximum < self.minimum:
            raise ValueError(f"the maximum delay, {high}, is below the minimum, {low}")
        if not is_label_key(self.annotation.lower()):  # the API server's rule for annotations
            raise ValueError(f"{self.annotation!r} is not an annotation key such as example.com/delay")

    def over(self, nodes: Iterable[str]) -> dict[str, str]:
        """The delay of each Node, by name."""
        names, width = sorted(nodes), self.maximum - self.minimum
        return {name: format_duration(self.minimum + i * width // len(names)) for i, name in enumerate(names)}


@dataclass
class _Cluster:
    """When a Node last joined or left, what the latest pass is to write, and how far that came."""

    stirred: float = 0.0
    plan: dict[str, str] = field(default_factory=dict)
    wrong: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)


class NodeDelays:
    """Keeps each cluster's Nodes annotated with `spread`, and writes only the values that are wrong.

    It ranks only a complete, current list of a cluster's Nodes. A cluster or a Node that refuses writes holds
    up no other.
    """

    def __init__(self, fleet: Fleet, spread: Spread) -> None:
        self._fleet = fleet
        self._spread = spread
        self._nodes = fleet.informer("nodes", metadata_only=True)
        self._queue = Queue(retry=RETRY_SECONDS)  # of whole clusters, as refs with no name
        self._clusters = defaultdict[str, _Cluster](_Cluster)
        self._clock = asyncio.get_running_loop().time
        _GAPS.set_function(lambda: 0 if self._nodes.closed else len(self._nodes.gaps))

    async def synced(self) -> None:
        """Wait until each cluster is listed or has failed, and log the outcome."""
        gaps = await self._nodes.synced()
        for cluster, gap in gaps.items():
            log.warning("%s is left as it is while its Nodes are %s: %s", cluster, *gap)
        log.info(
            "following %d Nodes in %d clusters", len(self._nodes), len(self._nodes.clusters - gaps.keys())
        )

    async def run(self) -> None:
        """Work until `stop`, or until the fleet closes."""
        async with asyncio.TaskGroup() as group:
            dispatching = group.create_task(self._dispatch())
            async for event in self._nodes.events():
                self._notice(event)
            dispatching.cancel()

    def stop(self) -> None:
        """Each write stands alone, so a pass can end anywhere and the next run completes it."""
        self._nodes.close()

    def _delay(self, node: Object[Any] | None) -> str | None:
        return node.annotations.get(self._spread.annotation) if node else None

    def _notice(self, event: Event[Any]) -> None:
        cluster, _, name = event.ref
        state, delay = self._clusters[cluster], self._delay(event.new)
        if event.type != "modified":
            state.stirred = self._clock()
        elif delay == state.plan.get(name) or (name in state.wrong and delay == self._delay(event.old)):
            return  # a heartbeat, or a write of its own
        self._queue.add(Ref(cluster, "", ""))

    async def _dispatch(self) -> None:
        async with asyncio.TaskGroup() as passes:
            while True:
                passes.create_task(self._pass(await self._queue.get()))

    async def _pass(self, turn: Ref) -> None:
        state = self._clusters[cluster := turn.cluster]
        await self._settle(cluster, state)
        nodes = self._nodes.list(cluster=cluster)
        state.plan = self._spread.over(node.name for node in nodes)
        found = {node.name: self._delay(node) for node in nodes}
        state.wrong = {name for name, delay in found.items() if delay != state.plan[name]}
        state.refused &= state.wrong
        # Nodes that refused go last, lest they end each pass. Those with no delay go first, since their
        # agents would all act at once.
        order = sorted(state.wrong, key=lambda n: (n in state.refused, found[n] is not None, random.random()))
        if cluster in self._fleet.clusters:
            await self._correct(cluster, state, order)
        else:
            for metric in _WRITES, _FAILURES, _WRONG:
                metric.remove(cluster)
        self._queue.done(turn, failed=bool(state.wrong))

    async def _settle(self, cluster: str, state: _Cluster) -> None:
        """Wait for the end of a burst, and for a view of the cluster that is whole and current."""
        deadline = self._clock() + LONGEST_WAIT
        await asyncio.sleep(QUIET_SECONDS)  # in which the cache also sees the last pass's writes
        while True:
            rest = min(state.stirred + QUIET_SECONDS, deadline) - self._clock()
            if rest <= 0 and not self._nodes.closed and cluster not in self._nodes.gaps:
                return
            await asyncio.sleep(rest if rest > 0 else QUIET_SECONDS)

    async def _correct(self, cluster: str, state: _Cluster, order: list[str]) -> None:
        client, waiting = self._fleet.cluster(cluster), iter(order)
        written, failures = _WRITES.labels(cluster), _FAILURES.labels(cluster)
        _WRONG.labels(cluster).set_function(lambda: len(state.wrong))
        in_a_row, problem = 0, ""

        async def write() -> None:
            nonlocal in_a_row, problem
            while in_a_row < MOST_FAILURES and (name := next(waiting, None)):
                patch = {"metadata": {"annotations": {self._spread.annotation: state.plan[name]}}}
                try:
                    with suppress(NotFound):
                        await client.patch("nodes", client.ref("", name), patch)
                        written.inc()
                except (ApiError, Unreachable, UnknownCluster, UnknownResource) as error:
                    in_a_row, problem = in_a_row + 1, f"{name}: {error}"
                    state.refused.add(name)
                    failures.inc()
                else:
                    in_a_row = 0
                    state.wrong.remove(name)

        async with asyncio.TaskGroup() as writers:
            for _ in range(WRITERS):
                writers.create_task(write())
        if state.wrong:
            log.warning(
                "%s: %d of %d Nodes lack their delay; %s", cluster, len(state.wrong), len(state.plan), problem
            )
        elif order:
            log.info("%s: corrected %d of %d Nodes", cluster, len(order), len(state.plan))

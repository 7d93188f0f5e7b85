"""What node agents receive when each watches every Node, and when a controller tells each its turn.

Both kinds watch metadata alone, which is all that working out a turn needs. The controller's bytes count
with those of its agents.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import BenchError, workload
from bench.endpoint import ANSWER_TIMEOUT, Endpoint
from bench.member import APISERVER_FLAGS, STAMP, Member
from bench.report import APISERVER, TIMES, Row
from bench.run import Run, Section
from bench.subjects import Ability, Launch, Subject, apiserver
from kubebraid import Fleet, Informer, Object, OwnNode
from kubebraid.controllers.node_delays import NodeDelays, Spread
from kubebraid.kube.durations import SECOND
from kubebraid.testing import ControlPlane

# One for each Node, unless --nodes is lower.
AGENTS = 500
# Changes a second: what 500 kubelets would make, if each reported its status every 10 s.
RATE = 50
# Traffic has ended after this many seconds without a byte.
SILENCE = 0.2
SPREAD = Spread(0, 300 * SECOND)

PHASES = {"start": "starting", "change": "each Node changes once", "join": "one Node joins"}
ALL, OWN, SAVING = (
    {phase: Row(f"agents.{phase}.{key}", f"Agents, {what}: {title}", unit) for phase, what in PHASES.items()}
    for key, title, unit in (
        ("all", "received when each watches every Node", "MB"),
        ("own", "received when each watches its own, the controller included", "MB"),
        ("saving", "the first over the second", TIMES),
    )
)


class _Meter:
    """Relays connections to a server, and counts the bytes that come back."""

    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._received = 0
        self._relays: set[asyncio.Future[Any]] = set()

    @asynccontextmanager
    async def relaying(self) -> AsyncIterator[Path]:
        """A kubeconfig that leads through the meter."""
        with TemporaryDirectory() as folder:
            async with await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=4 * AGENTS) as server:
                near = replace(self._server, url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
                (kubeconfig := Path(folder, "kubeconfig")).write_text(near.kubeconfig(["agents"]))
                try:
                    yield kubeconfig
                finally:
                    for relay in self._relays:
                        relay.cancel()

    async def take(self) -> int:
        """The bytes since the last call, once they have stopped coming."""
        seen = None
        while seen != (seen := self._received):  # noqa: ASYNC110
            await asyncio.sleep(SILENCE)
        self._received = 0
        return seen

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def relay() -> None:
            far_reader, far_writer = await asyncio.open_connection(*self._server.address)
            pumps = self._pump(reader, far_writer, False), self._pump(far_reader, writer, True)
            await asyncio.gather(*pumps, return_exceptions=True)

        self._relays.add(asyncio.create_task(relay()))

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, counted: bool) -> None:
        try:
            while data := await source.read(1 << 20):
                self._received += len(data) * counted
                sink.write(data)
                await sink.drain()
        finally:
            sink.close()


async def _until_seen(informer: Informer[Any], count: int, wanted: Callable[[Object[Any]], object]) -> None:
    seen = set()
    async for event in informer.events():
        if event.new and wanted(event.new):
            seen.add(event.new.name)
            if len(seen) == count:
                return


async def _round(member: Member, count: int, restricted: bool) -> dict[str, int]:
    """The bytes received in each phase, which ends only when every agent has seen all that it should."""
    names, meter, received = [workload.node_name(n) for n in range(count)], _Meter(member.endpoint), {}
    async with AsyncExitStack() as stack:
        kubeconfig = await stack.enter_async_context(meter.relaying())
        agents: list[Informer[Any]] = []
        for name in names:
            fleet = await stack.enter_async_context(Fleet.connect(kubeconfig))
            if restricted:  # by hostname, which is the costlier way
                agents.append(OwnNode(fleet, hostname=name, metadata_only=True).informer(metadata_only=True))
            else:
                agents.append(fleet.informer("nodes", metadata_only=True))
        if restricted:
            controller = NodeDelays(await stack.enter_async_context(Fleet.connect(kubeconfig)), SPREAD)
            stack.push_async_callback(asyncio.wait, [asyncio.create_task(controller.run())])
            stack.callback(controller.stop)

        async def finish(phase: str, nodes: int, wanted: Callable[[Object[Any]], object]) -> None:
            try:
                async with asyncio.timeout(ANSWER_TIMEOUT):
                    await asyncio.gather(
                        *(_until_seen(a, 1 if restricted else nodes, wanted) for a in agents)
                    )
            except TimeoutError:
                raise BenchError(f"not every agent saw its Nodes in the phase {phase!r}") from None
            received[phase] = await meter.take()

        def has_turn_among(nodes: list[str]) -> Callable[[Object[Any]], bool]:
            plan = SPREAD.over(nodes)
            return lambda node: not restricted or node.annotations.get(SPREAD.annotation) == plan[node.name]

        await finish("start", count, has_turn_among(names))

        paths = [f"/api/v1/nodes/{name}" for name in names]
        began = min(change.stamp for change in await member.change(paths, RATE))
        await finish("change", count, lambda node: int(node.annotations.get(STAMP, 0)) >= began)

        await member.ensure_nodes(count + 1)
        await finish("join", count + 1, has_turn_among([*names, workload.node_name(count)]))
    return received


async def measure(run: Run, subject: Subject) -> None:
    member, count, rounds = Member(subject.endpoint, []), min(AGENTS, run.options.nodes), []
    for restricted in False, True:
        async with member.endpoint.session() as http, http.delete("/api/v1/nodes") as response:
            await response.read()
        await member.ensure_nodes(count)
        rounds.append(await _round(member, count, restricted))
    every, own = rounds
    for phase in PHASES:
        run.record(ALL[phase], subject, every[phase], count, f"{count} agents")
        run.record(OWN[phase], subject, own[phase], count)
        run.record(SAVING[phase], subject, every[phase] / own[phase], count)


@asynccontextmanager
async def _empty_cluster() -> AsyncIterator[Subject]:
    """Not the member, whose Nodes other sections decide."""
    with ControlPlane() as plane:
        (cluster,) = plane.start("agents", flags=APISERVER_FLAGS)
        async with apiserver.launch(Member(Endpoint.of(cluster), [])).start() as subject:
            yield subject


def _stage(run: Run) -> Iterator[Launch]:
    yield Launch(APISERVER, Ability.WATCH, _empty_cluster)


ROWS = [rows[phase] for phase in PHASES for rows in (ALL, OWN, SAVING)]
SECTION = Section("agents", _stage, Ability.WATCH, ROWS, measure)

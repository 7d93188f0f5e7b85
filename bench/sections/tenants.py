"""`kubebraid sync` between real API servers: its pace beside a bare client's, its rest, and its fairness."""

import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import aiohttp
import msgspec

from bench import BenchError, expect, process
from bench.endpoint import ANSWER_TIMEOUT, Endpoint
from bench.member import APISERVER_FLAGS
from bench.report import HUB, TIMES, Row
from bench.run import Run, Section, progress
from bench.subjects import Ability, Launch, Subject
from kubebraid import Ref
from kubebraid.controllers.sync import super_name
from kubebraid.controllers.sync.fields import outline
from kubebraid.controllers.sync.lane import WORKERS
from kubebraid.controllers.sync.marks import FIELDS, FINALIZER, PUBLIC, TENANT, Origin
from kubebraid.testing import ControlPlane
from kubebraid.testing.processes import LOOPBACK, Workspace

# Unless --aliases is lower. They hold twice as many objects as --pods.
TENANTS = 10
# The flood is this share of the objects, from this many connections.
FLOOD_SHARE, FLOODERS = 0.2, 64
# Between a quiet tenant's objects during the flood, and between looks for the copy of one, in seconds.
PROBE_PAUSE, PROBE_POLL = 0.1, 0.02
# Each reading of its metrics takes time from the sync, which the bare client does not pay.
METRICS_POLL = 0.25

BARE = Row("tenants.bare", "Tenants: a bare client's time for a finalizer and a copy of each object", "s")
SYNC = Row("tenants.sync", "Tenants: from starting `kubebraid sync` until each object has a copy", "s")
RATIO = Row("tenants.ratio", "Tenants: the second over the first", TIMES, limit=1.5)
CPU = Row("tenants.cpu", "Tenants: the sync's CPU for an object", "µs")
REST = Row("tenants.rest", "Tenants: writes once settled, through a restart and a patrol", "/s", limit=0)
FLOOD = Row("tenants.flood", "Tenants: the longest wait for a copy while another floods", "s", limit=1)

GROUP = "bench.example.com"
_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_CRD = {
    "metadata": {"name": f"widgets.{GROUP}", "labels": {PUBLIC: "true"}},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": _OBJECT},
            }
        ],
    },
}
_SPEC = {"size": 3, "image": "example.com/widget:1.0", "ports": [{"name": "web", "port": 8080}]}
_API = f"/apis/{GROUP}/v1"
_WRITE = re.compile(r'verb="(POST|PUT|PATCH|APPLY|DELETE)"')
_SYNCED = re.compile(r'resource="(widgets|namespaces|customresourcedefinitions|events)"')


def _widgets(namespace: str = "default") -> str:
    return f"{_API}/namespaces/{namespace}/widgets"


def _widget(name: str, **metadata: Any) -> dict[str, Any]:
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "Widget",
        "metadata": {"name": name, **metadata},
        "spec": _SPEC,
    }


async def _send(http: aiohttp.ClientSession, method: str, path: str, body: object = None) -> bytes:
    headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
    data = None if body is None else msgspec.json.encode(body)
    async with http.request(method, path, data=data, headers=headers) as response:
        return await response.read()


async def _appears(http: aiohttp.ClientSession, path: str) -> None:
    deadline = time.monotonic() + ANSWER_TIMEOUT
    while time.monotonic() < deadline:
        async with http.get(path, raise_for_status=False) as response:
            await response.read()
            if response.ok:
                return
        await asyncio.sleep(PROBE_POLL)
    raise BenchError(f"{path} did not appear")


async def _pooled(workers: int, items: Iterable[Any], write: Callable[[Any], Awaitable[object]]) -> None:
    waiting = iter(items)

    async def work() -> None:
        for each in waiting:
            await write(each)

    await asyncio.gather(*(work() for _ in range(workers)))


@dataclass(frozen=True)
class _Syncing:
    process: process.Process
    port: int

    async def total(self, series: str) -> float:
        """The sum of the metrics whose lines start so."""
        try:
            async with aiohttp.request("GET", f"http://{LOOPBACK}:{self.port}/metrics") as response:
                lines = (await response.text()).splitlines()
        except aiohttp.ClientConnectorError:
            return 0
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"kubebraid_sync_{series}"))

    async def created(self, copies: int) -> None:
        async def reached() -> bool:
            return await self.total('writes_total{cluster="super",verb="create"}') >= copies

        await self.process.until(f"{copies} copies", reached, every=METRICS_POLL)

    async def patrolled(self, objects: int) -> None:
        async def reached() -> bool:
            return await self.total("objects") == objects and not await self.total("waiting")

        await self.process.until("patrol", reached)


@dataclass(frozen=True, kw_only=True)
class _Tenancy(Subject):
    """The super cluster and its tenants. The sync starts and stops within the measurement."""

    plane: ControlPlane
    super: aiohttp.ClientSession
    tenants: dict[str, aiohttp.ClientSession]

    @contextmanager
    def syncing(self, *options: str) -> Iterator[_Syncing]:
        with closing(Workspace()) as workspace:
            kubeconfig, port = self.plane.write_kubeconfig(workspace.folder / "all"), workspace.reserve_port()
            argv = [sys.executable, "-m", "kubebraid", "sync", f"--kubeconfig={kubeconfig}", "--super=super"]
            argv += ["--tenant=t*", f"--health-listen={LOOPBACK}:{port}", *options]
            with process.running(workspace, argv) as running:
                yield _Syncing(running, port)

    async def writes(self) -> float:
        """As the API servers count them."""
        total = 0.0
        for http in self.super, *self.tenants.values():
            for line in (await _send(http, "GET", "/metrics")).decode().splitlines():
                if (
                    line.startswith("apiserver_request_total")
                    and _WRITE.search(line)
                    and _SYNCED.search(line)
                ):
                    total += float(line.split()[-1])
        return total

    async def verify(self, objects: dict[str, int]) -> None:
        copies = msgspec.json.decode(await _send(self.super, "GET", f"{_API}/widgets?labelSelector={TENANT}"))
        right = Counter(
            each["metadata"]["labels"][TENANT] for each in copies["items"] if each["spec"] == _SPEC
        )
        expect("correct copies by tenant", dict(right), objects)


async def _seed(tenancy: _Tenancy, each: int) -> None:
    await _send(tenancy.super, "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _CRD)
    with tenancy.syncing("--crds-only"):
        for http in tenancy.tenants.values():
            await _appears(http, _widgets())
    await asyncio.gather(*(_create(http, "w", each, WORKERS) for http in tenancy.tenants.values()))


async def _create(http: aiohttp.ClientSession, prefix: str, objects: int, workers: int) -> None:
    await _pooled(workers, range(objects), lambda n: _send(http, "POST", _widgets(), _widget(f"{prefix}{n}")))


async def _bare(tenancy: _Tenancy, tenant: str, objects: int) -> None:
    """The sync's writes, as many at a time, with no watch, list or decoding. The sync ignores them."""
    await _send(tenancy.super, "POST", "/api/v1/namespaces", {"metadata": {"name": tenant}})
    hold, fields = {"metadata": {"finalizers": [f"{FINALIZER}-bare"]}}, outline({"spec": _SPEC})

    async def write(number: int) -> None:
        origin = Origin(Ref(tenant, "default", name := f"w{number}"), "0" * 36, "0" * 36)
        marks = origin.mark(f"widgets.{GROUP}", {"annotations": {FIELDS: fields}}) | {
            "labels": {"of": tenant}
        }
        await _send(tenancy.tenants[tenant], "PATCH", f"{_widgets()}/{name}", hold)
        await _send(tenancy.super, "POST", _widgets(tenant), _widget(name, **marks))

    await _pooled(WORKERS, range(objects), write)


async def _flood(tenancy: _Tenancy, sync: _Syncing, objects: int) -> tuple[list[float], float]:
    """How long each object of the other tenants waited for its copy, and the flood's longest queue."""
    (loud, *quiet), waits, backlog = tenancy.tenants, [], 0.0

    async def flood() -> None:
        await _create(tenancy.tenants[loud], "flood", objects, FLOODERS)
        await _appears(tenancy.super, f"{_widgets(super_name(loud, 'default'))}/flood{objects - 1}")

    async with asyncio.TaskGroup() as group:
        flooding = group.create_task(flood())
        for number in count():
            tenant = quiet[number % len(quiet)]
            await _send(tenancy.tenants[tenant], "POST", _widgets(), _widget(f"probe{number}"))
            began = time.monotonic()
            await _appears(tenancy.super, f"{_widgets(super_name(tenant, 'default'))}/probe{number}")
            waits.append(time.monotonic() - began)
            backlog = max(backlog, await sync.total("waiting"))
            if (await asyncio.wait([flooding], timeout=PROBE_PAUSE))[0]:
                break
    return waits, backlog


async def measure(run: Run, tenancy: Subject) -> None:
    assert isinstance(tenancy, _Tenancy)
    tenants = tenancy.tenants
    each = max(1, 2 * run.options.pods // len(tenants))
    total = each * len(tenants)
    progress(f"  creating {total:,} objects in {len(tenants)} tenants")
    await _seed(tenancy, each)

    began = time.monotonic()
    await asyncio.gather(*(_bare(tenancy, name, each) for name in tenants))
    bare = time.monotonic() - began
    run.record(BARE, tenancy, bare, total, f"{total:,} objects in {len(tenants)} tenants")

    before, began = await tenancy.writes(), time.monotonic()
    with tenancy.syncing() as sync:
        await sync.created(total + len(tenants))
        took, cpu = time.monotonic() - began, process.cpu_seconds(sync.process.child.pid)
        await sync.patrolled(total)
        await asyncio.sleep(PROBE_PAUSE)  # the count is of requests sent
        await tenancy.verify(dict.fromkeys(tenants, each))
    settled = await tenancy.writes()
    run.record(SYNC, tenancy, took, total, f"{settled - before:,.0f} writes")
    run.record(RATIO, tenancy, took / bare, total)
    run.record(CPU, tenancy, cpu / total, total)

    began = time.monotonic()
    with tenancy.syncing() as sync:
        await sync.patrolled(total)
        await asyncio.sleep(run.options.seconds)
        run.record(REST, tenancy, (await tenancy.writes() - settled) / (time.monotonic() - began), total)
        flood = max(1, int(total * FLOOD_SHARE))
        waits, backlog = await _flood(tenancy, sync, flood)
    note = f"{len(waits)} probes, a flood of {flood:,}, up to {backlog:,.0f} queued"
    run.record(FLOOD, tenancy, max(waits), len(waits), note)


def _stage(run: Run) -> Iterator[Launch]:
    @asynccontextmanager
    async def start() -> AsyncIterator[Subject]:
        names = [f"t{number}" for number in range(max(2, min(TENANTS, run.options.aliases)))]
        async with AsyncExitStack() as stack:
            plane = stack.enter_context(ControlPlane())
            # A few at a time, so that none runs out of time on a small machine.
            for first in range(0, len(names) + 1, 3):
                plane.start(*["super", *names][first : first + 3], flags=APISERVER_FLAGS)
            endpoints = [Endpoint.of(cluster) for cluster in plane.clusters]
            below, *above = [await stack.enter_async_context(each.session()) for each in endpoints]
            yield _Tenancy(
                column=HUB,
                can=Ability.SYNC,
                endpoint=endpoints[0],
                pid=plane.clusters[0].pid or 0,
                cluster_prefixes=[""],
                plane=plane,
                super=below,
                tenants=dict(zip(names, above, strict=True)),
            )

    yield Launch(HUB, Ability.SYNC, start)


SECTION = Section("tenants", _stage, Ability.SYNC, [BARE, SYNC, RATIO, CPU, REST, FLOOD], measure)

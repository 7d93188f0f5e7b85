"""The one real cluster behind every alias: filling it, knowing what it holds, and changing it."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import psutil

from bench import BenchError, workload
from bench.endpoint import Endpoint

# The annotation that a change sets, to the time of sending in nanoseconds since the epoch.
STAMP = "bench/sent"
# Without throttling, so that the figures are the subjects' and not those of the member's queues.
APISERVER_FLAGS = [
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
]
WRITERS = 16

_MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}


class Metadata(msgspec.Struct):
    name: str
    namespace: str = ""
    labels: dict[str, str] = {}


class PodSpec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class PodStatus(msgspec.Struct):
    pod_ip: str = msgspec.field(default="", name="podIP")


class Pod(msgspec.Struct):
    """As much of a pod as the queries select by."""

    metadata: Metadata
    spec: PodSpec
    status: PodStatus

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.metadata.namespace}/pods/{self.metadata.name}"


class PodList(msgspec.Struct):
    items: list[Pod]


@dataclass(frozen=True)
class Change:
    path: str
    stamp: int


@dataclass(frozen=True)
class Member:
    """What a subject is expected to answer is worked out from `pods`, as the API server listed them."""

    endpoint: Endpoint
    pods: list[Pod]

    @classmethod
    def at(cls, endpoint: Endpoint) -> "Member":
        _, body = endpoint.timed_get("/api/v1/pods")
        if not (pods := msgspec.json.decode(body, type=PodList).items):
            raise BenchError(f"the cluster at {endpoint.url} has no pods")
        return cls(endpoint, pods)

    @property
    def pid(self) -> int:
        """The API server's process, found by its port since another run may have started it."""
        for connection in psutil.net_connections("tcp"):
            if connection.status == "LISTEN" and connection.laddr == self.endpoint.address and connection.pid:
                return int(connection.pid)
        raise BenchError(f"no process of this user listens at {self.endpoint.url}")

    async def change(self, paths: Sequence[str], rate: float) -> list[Change]:
        """Stamp the objects one after another, `rate` a second."""
        changes = []
        async with self.endpoint.session() as http:
            began = time.monotonic()

            async def write(turn: int) -> None:
                await asyncio.sleep(began + turn / rate - time.monotonic())
                change = Change(paths[turn], time.time_ns())
                changes.append(change)
                patch = json.dumps({"metadata": {"annotations": {STAMP: str(change.stamp)}}})
                async with http.patch(change.path, data=patch, headers=_MERGE_PATCH) as response:
                    await response.read()

            await _for_each(range(len(paths)), write)
        return changes

    async def ensure_nodes(self, count: int) -> None:
        listed = await self.endpoint.get_json("/api/v1/nodes")
        present = {item["metadata"]["name"] for item in listed["items"]}
        async with self.endpoint.session() as http:

            async def create(number: int) -> None:
                async with http.post("/api/v1/nodes", json=workload.node(number)) as response:
                    await response.read()

            await _for_each((n for n in range(count) if workload.node_name(n) not in present), create)


async def seed(endpoint: Endpoint, pods: int) -> None:
    async with endpoint.session() as http:
        for namespace in workload.NAMESPACES:
            async with http.post("/api/v1/namespaces", json={"metadata": {"name": namespace}}) as response:
                await response.read()

        # Two writers, as in a real cluster, and so two entries in managedFields.
        async def create(number: int) -> None:
            pod = workload.pod(number)
            status = json.dumps({"status": pod.pop("status")})
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
            async with http.post(f"{path}?fieldManager=kube-controller-manager", json=pod) as response:
                await response.read()
            path += f"/{pod['metadata']['name']}/status?fieldManager=kubelet"
            async with http.patch(path, data=status, headers=_MERGE_PATCH) as response:
                await response.read()

        await _for_each(range(pods), create)


async def _for_each(numbers: Iterable[int], write: Callable[[int], Awaitable[None]]) -> None:
    remaining = iter(numbers)

    async def writer() -> None:
        for number in remaining:
            await write(number)

    async with asyncio.TaskGroup() as group:
        for _ in range(WRITERS):
            group.create_task(writer())

"""`kubebraid serve`, run as a user would run it."""

import sysconfig
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import aiohttp

from bench import process
from bench.endpoint import Endpoint
from bench.member import Member
from bench.report import HUB
from bench.subjects import Ability, FirstSync, Launch, Subject
from kubebraid.kube.fleet import MEMBERS
from kubebraid.testing.processes import LOOPBACK, Workspace


def launch(member: Member, clusters: list[str], resource: str) -> Launch:
    can = ~Ability(0)

    @asynccontextmanager
    async def start() -> AsyncIterator[Subject]:
        with closing(Workspace()) as workspace:
            kubeconfig, data = workspace.folder / "members", workspace.folder / "data"
            kubeconfig.write_text(member.endpoint.kubeconfig(clusters))
            argv = [str(Path(sysconfig.get_path("scripts"), "kubebraid")), "serve"]
            argv += ["--kubeconfig", str(kubeconfig), "--context", "*", "--resource", resource]
            argv += ["--data-dir", str(data), "--listen", f"{LOOPBACK}:{workspace.reserve_port()}"]
            began = time.monotonic()
            with process.running(workspace, argv) as hub:
                endpoint = await _synced(hub, data / "kubeconfig", len(clusters))
                pid, wall, size = hub.child.pid, time.monotonic() - began, process.folder_size(data)
                sync = FirstSync(
                    wall=wall,
                    cpu=process.cpu_seconds(pid),
                    memory=process.peak_rss(pid),
                    folder=size,
                    stored=size,
                )
                yield Subject(
                    column=HUB,
                    can=can,
                    endpoint=endpoint,
                    pid=pid,
                    cluster_prefixes=[f"/clusters/{name}" for name in clusters],
                    first_sync=sync,
                    kubeconfig=data / "kubeconfig",
                )

    return Launch(HUB, can, start)


async def _synced(hub: process.Process, kubeconfig: Path, clusters: int) -> Endpoint:
    async def written() -> bool:
        return kubeconfig.exists()  # noqa: ASYNC240

    await hub.until("kubeconfig", written)
    endpoint = Endpoint.from_kubeconfig(kubeconfig)
    async with endpoint.session() as http:

        async def all_synced() -> bool:
            try:
                async with http.get(MEMBERS.path()) as response:
                    members = (await response.json())["items"]
            except aiohttp.ClientConnectorError:
                return False
            conditions = [condition for member in members for condition in member["status"]["conditions"]]
            return sum(c["type"] == "Synced" and c["status"] == "True" for c in conditions) == clusters

        await hub.until("first sync", all_synced)
    return endpoint

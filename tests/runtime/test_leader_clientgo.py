import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from kubebraid import leadership
from tests.runtime.support import PATIENCE


@pytest.fixture(scope="module")
def peer(clientgo):
    program = clientgo.with_name("peer")
    command = ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./peer"]
    folder = Path(__file__).parents[1] / "clientgo"
    subprocess.run(command, cwd=folder, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return program


async def test_the_lease_passes_to_client_go_and_back(peer, real, clusters):
    def candidacy():
        return leadership(real.fleet.cluster("prod"), real.namespace, "lock", identity="python", duration=3)

    async def lead_again():
        async with candidacy():
            return (await real.fleet.cluster("prod").get("leases", real.ref("prod", "lock")))["spec"]

    async with asyncio.timeout(PATIENCE):
        async with candidacy():
            arguments = "lead", clusters[0].kubeconfig, real.namespace
            go = await asyncio.create_subprocess_exec(
                peer, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            assert await go.stdout.readline() == b"python\n"
        assert await go.stdout.readline() == b"go\n"
        waiting = asyncio.create_task(lead_again())
        await asyncio.sleep(1)
        assert not waiting.done()
        go.stdin.close()
        await go.wait()
        spec = await waiting
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == ("python", 2)

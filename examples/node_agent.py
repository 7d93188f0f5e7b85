"""A node agent that applies a shared configuration in its Node's turn: python node_agent.py [KUBECONFIG]

It finds its Node by NODE_NAME, or else by this machine's hostname. `kubebraid node-delays` gives the turns.
"""

import asyncio
import os
import sys
from collections.abc import Callable

from kubebraid import Controller, Fleet, OwnNode, Ref

NAMESPACE, CONFIG = "kube-system", "node-agent"


async def serve(fleet: Fleet, node: OwnNode, restart: Callable[[dict[str, str]], None]) -> None:
    """Call `restart` with the ConfigMap's data, one delay after each change to it."""
    configs = fleet.informer(
        "configmaps", clusters=node.cluster, namespaces=NAMESPACE, fields=f"metadata.name={CONFIG}"
    )
    applied = None

    def pending(ref: Ref) -> dict[str, str] | None:
        config = configs.get(ref)
        return None if not config or (data := config.get("data", {})) == applied else data

    async def reconcile(ref: Ref) -> None:
        nonlocal applied
        if pending(ref) is not None:
            await asyncio.sleep(node.delay)
            if (data := pending(ref)) is not None:  # the newest, unless the change was taken back meanwhile
                restart(data)
                applied = data

    await node.wait()
    await Controller(configs, reconcile).run()


async def main(kubeconfig: str | None = None) -> None:
    async with Fleet.connect(kubeconfig) as fleet:
        node = OwnNode(fleet, os.environ.get("NODE_NAME"), metadata_only=True)
        await serve(fleet, node, lambda data: print(f"{node.name} restarts with {data}", flush=True))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

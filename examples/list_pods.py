"""Print every pod of a fleet, and the clusters that could not be read: python list_pods.py KUBECONFIG"""

import asyncio
import sys

from kubebraid import Fleet


async def main(kubeconfig: str | None = None) -> None:
    async with Fleet.connect(kubeconfig) as fleet:
        pods = fleet.informer("pods", metadata_only=True)
        for cluster, gap in (await pods.synced()).items():
            print(f"{cluster} is {gap.state}: {gap.message}", file=sys.stderr)
        for ref in sorted(pod.ref for pod in pods.list()):
            print(ref)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

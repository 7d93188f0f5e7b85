"""Give addresses from one pool to requests in many clusters: python allocator.py KUBECONFIG MANAGEMENT CIDR

A request is a ConfigMap labelled example.com/address-request; its address appears under `data.address`.
Each allocation is a ConfigMap in the management cluster named after its address, so the API server itself
refuses to give one out twice.
"""

import asyncio
import sys
from contextlib import suppress
from ipaddress import IPv4Network
from typing import Any

from kubebraid import (
    AlreadyExists,
    Controller,
    Fleet,
    NotFound,
    Object,
    Ref,
    add_finalizer,
    leadership,
    remove_finalizer,
)

REQUEST = "example.com/address-request"
HOLDER = "example.com/address-holder"
FINALIZER = "example.com/address"


async def allocate(fleet: Fleet, management: str, cidr: str, namespace: str = "default") -> None:
    pool = fleet.cluster(management)
    requests = fleet.informer("configmaps", labels=REQUEST, metadata_only=True)
    allocations = fleet.informer("configmaps", labels=HOLDER, clusters=management, namespaces=namespace)

    async def take(uid: str) -> str:
        for address in map(str, IPv4Network(cidr).hosts()):
            if not allocations.get(pool.ref(namespace, address)):
                with suppress(AlreadyExists):
                    metadata = {"namespace": namespace, "name": address, "labels": {HOLDER: uid}}
                    return (await pool.create("configmaps", {"metadata": metadata})).name
        raise LookupError(f"{cidr} has no free address")

    async def publish(request: Object[Any], address: str | None) -> Object[Any]:
        patch = {"metadata": {"uid": request.uid}, "data": {"address": address}}
        return await fleet.cluster(request.cluster).patch("configmaps", request.ref, patch)

    async def reconcile(ref: Ref) -> None:
        # Caches lag: a request must not get two addresses, nor one after it gave its own back.
        cluster = fleet.cluster(ref.cluster)
        try:
            request = await cluster.get("configmaps", ref, live=True)
        except NotFound:
            return
        held = await pool.list("configmaps", namespace=namespace, labels=f"{HOLDER}={request.uid}", live=True)
        if request.deleting or REQUEST not in request.labels:
            if held:
                request = await publish(request, None)
            for allocation in held:
                with suppress(NotFound):
                    await pool.delete("configmaps", allocation.ref, uid=allocation.uid)
            await remove_finalizer(cluster, request, FINALIZER)
            return
        request = await add_finalizer(cluster, request, FINALIZER)
        address = held[0].name if held else await take(request.uid)
        if request.get("data", {}).get("address") != address:
            await publish(request, address)

    async with leadership(pool, namespace, "address-allocator"):
        await Controller(requests, reconcile).run()


async def main(kubeconfig: str, management: str, cidr: str) -> None:
    async with Fleet.connect(kubeconfig) as fleet:
        await allocate(fleet, management, cidr)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

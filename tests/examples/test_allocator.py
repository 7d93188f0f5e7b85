import asyncio
from contextlib import asynccontextmanager

import pytest

from examples import allocator
from kubebraid import Fleet
from kubebraid.testing import FakeFleet
from tests.runtime.support import until


@pytest.fixture(params=["fake", "real"])
def connect(request, tmp_path):
    """Opens a fleet of prod, staging and dev, and gives it with a namespace that all of them have."""
    if request.param == "fake":
        return lambda: in_namespace(FakeFleet("prod", "staging", "dev"), "default")
    plane, clusters, namespace = map(request.getfixturevalue, ("control_plane", "clusters", "namespace"))
    return lambda: in_namespace(
        Fleet.connect(plane.write_kubeconfig(tmp_path / "config", clusters)), namespace
    )


@asynccontextmanager
async def in_namespace(opening, namespace):
    async with opening as fleet:
        yield fleet, namespace


async def test_the_allocator_gives_each_address_once_and_takes_it_back(connect):
    async with connect() as (fleet, namespace):
        running = asyncio.create_task(allocator.allocate(fleet, "dev", "127.9.0.0/30", namespace))
        requests = fleet.informer("cm", labels=allocator.REQUEST, namespaces=namespace)

        def addresses():
            return {each.ref: each["data"]["address"] for each in requests.list() if each.get("data")}

        for cluster, name in ("prod", "x"), ("staging", "x"), ("staging", "y"):
            metadata = {"namespace": namespace, "name": name, "labels": {allocator.REQUEST: ""}}
            await fleet.cluster(cluster).create("cm", {"metadata": metadata})
        await until(lambda: len(addresses()) == 2)
        assert sorted(addresses().values()) == ["127.9.0.1", "127.9.0.2"]
        leaver = min(addresses())
        await fleet.cluster(leaver.cluster).delete("cm", leaver)
        await until(lambda: not requests.get(leaver) and len(addresses()) == 2)
        assert sorted(addresses().values()) == ["127.9.0.1", "127.9.0.2"]

        withdrawn, kept = addresses()
        client, maps = fleet.cluster(withdrawn.cluster), fleet.informer("cm", namespaces=namespace)
        await client.patch("cm", withdrawn, {"metadata": {"labels": {allocator.REQUEST: None}}})
        await until(lambda: (found := maps.get(withdrawn)) and not found.finalizers)
        assert not maps.get(withdrawn).get("data")
        allocations = await fleet.cluster("dev").list("cm", namespace=namespace, labels=allocator.HOLDER)
        assert [each.name for each in allocations] == [addresses()[kept]]
        running.cancel()
        await asyncio.wait([running])

"""The contract's worlds: the same tests run on the fake, on real clusters and through the hub."""

import asyncio
import contextlib
import os
from dataclasses import dataclass

import pytest

from kubebraid import AlreadyExists, Fleet, Ref, UnknownResource
from kubebraid.testing import FakeFleet
from tests.hubs import Hub, eventually
from tests.runtime.support import WIDGETS, WIDGETS_CRD


@dataclass
class World:
    """`fleet` has the clusters prod and staging, each with the new namespace `namespace`."""

    kind: str
    fleet: Fleet
    namespace: str

    def ref(self, cluster, name):
        return Ref(cluster, self.namespace, name)

    def informer(self, resource="configmaps", **options):
        return self.fleet.informer(resource, **{"namespaces": self.namespace} | options)

    async def put(self, cluster, name, labels=None, **data):
        body = {"metadata": {"namespace": self.namespace, "name": name, "labels": labels}, "data": data}
        return await self.fleet.cluster(cluster).create("configmaps", body)

    async def change(self, cluster, name, labels=None, **data):
        patch = {"metadata": {"labels": labels or {}}, "data": data}
        return await self.fleet.cluster(cluster).patch("configmaps", self.ref(cluster, name), patch)

    async def remove(self, cluster, name):
        await self.fleet.cluster(cluster).delete("configmaps", self.ref(cluster, name))

    async def widget(self, cluster, name, **spec):
        body = {"metadata": {"namespace": self.namespace, "name": name}, "spec": spec}
        return await self.fleet.cluster(cluster).create(WIDGETS, body)


async def furnish(kind, fleet):
    world = World(kind, fleet, f"test-{os.urandom(4).hex()}")
    for name in fleet.clusters:
        client = fleet.cluster(name)
        await client.create("namespaces", {"metadata": {"name": world.namespace}})
        with contextlib.suppress(AlreadyExists):
            await client.create("crd", WIDGETS_CRD)
        async with asyncio.timeout(20):
            while True:
                with contextlib.suppress(UnknownResource):
                    await client.list(WIDGETS)
                    break
                await asyncio.sleep(0.05)
    return world


@pytest.fixture(scope="session")
def kubeconfig(control_plane, clusters, tmp_path_factory):
    return control_plane.write_kubeconfig(tmp_path_factory.mktemp("library") / "kubeconfig", clusters[:2])


@pytest.fixture
async def fake():
    async with FakeFleet("prod", "staging") as fleet:
        yield await furnish("fake", fleet)


@pytest.fixture
async def real(kubeconfig):
    async with Fleet.connect(kubeconfig) as fleet:
        yield await furnish("real", fleet)


@pytest.fixture(scope="session")
def hub(kubeconfig, clusters):
    for cluster in clusters[:2]:
        with contextlib.suppress(AlreadyExists):
            cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", WIDGETS_CRD)
        eventually(lambda cluster=cluster: WIDGETS in cluster.kubectl("api-resources", "-o", "name"))
    mirrored = [f"--resource={name}" for name in ("configmaps", "clusterroles", "leases", WIDGETS)]
    with Hub(kubeconfig.with_name("hub"), kubeconfig, *mirrored) as running:
        yield running.wait_synced()


@pytest.fixture
async def through_hub(hub, kubeconfig):
    async with Fleet.connect(hub.kubeconfig, direct=kubeconfig) as fleet:
        yield await furnish("hub", fleet)


@pytest.fixture(params=["fake", "real", "through_hub"])
def world(request):
    return request.getfixturevalue(request.param)

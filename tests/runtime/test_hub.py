import asyncio

import pytest

from kubebraid import Conflict, Fleet, HubRefusedWrite, Ref, UnknownCluster, Unreachable, leadership
from kubebraid.kube.status import ApiError
from tests.hubs import Hub
from tests.runtime.support import holding, take, told, until


async def test_a_hubs_version_means_nothing_to_a_cluster(through_hub, clusters):
    maps = through_hub.informer()
    made = await through_hub.put("prod", "web", size="1")
    cached = await until(lambda: maps.get(made.ref))
    assert cached.resource_version.startswith("hub:")
    with pytest.raises(ApiError):
        clusters[0].request("PUT", cached.resource.path(cached.namespace, "web"), dict(cached.edit()))
    await through_hub.change("prod", "web", size="2")
    with pytest.raises(Conflict):
        await through_hub.fleet.cluster("prod").update("cm", cached.edit())


async def test_a_hub_alone_reads_live_and_refuses_writes(through_hub, hub):
    made = await through_hub.put("prod", "web")
    async with Fleet.connect(hub.kubeconfig, clusters="pro*") as fleet:
        assert list(fleet.clusters) == ["prod"]
        prod = fleet.cluster("prod")
        assert (await prod.get("cm", made.ref, live=True)).resource_version == made.resource_version
        with pytest.raises(HubRefusedWrite, match="direct="):
            await prod.delete("cm", made.ref)
        with pytest.raises(HubRefusedWrite):
            await leadership(prod, made.namespace, "lock").__aenter__()


async def test_a_namesake_in_the_direct_kubeconfig_gets_no_writes(hub, clusters, tmp_path):
    other = tmp_path / "kubeconfig"
    other.write_text(clusters[2].kubeconfig.read_text().replace('"dev"', '"prod"'))
    async with Fleet.connect(hub.kubeconfig, direct=other) as fleet:
        with pytest.raises(UnknownCluster, match=clusters[0].url):
            await fleet.cluster("prod").delete("cm", Ref("prod", "default", "web"))


async def test_an_informer_outlasts_a_hub_that_loses_its_store(real, kubeconfig, tmp_path):
    for name in "kept", "gone":
        await real.put("prod", name)
    with Hub(tmp_path / "hub", kubeconfig, "--resource=configmaps") as hub:
        async with Fleet.connect(hub.kubeconfig) as fleet:
            maps = fleet.informer("cm", namespaces=real.namespace)
            assert await maps.synced() == {}
            await holding(maps, "gone@prod", "kept@prod")
            events = maps.events()
            await take(events, 2)
            await asyncio.to_thread(hub.stop)
            await until(lambda: [gap.state for gap in maps.gaps.values()] == ["stale", "stale"])
            with pytest.raises(Unreachable):
                await fleet.cluster("prod").get("cm", real.ref("prod", "kept"), live=True)

            await real.remove("prod", "gone")
            files = [file for file in hub.folder.rglob("*") if ".db" in file.name or "sqlite" in file.name]
            assert files
            for file in files:
                file.unlink()
            await asyncio.to_thread(hub.start)
            assert await told(events, 2) == ["modified kept@prod", "deleted gone@prod (deleted)"]
            await until(lambda: not maps.gaps)

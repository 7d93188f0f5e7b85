import asyncio
import re
from pathlib import Path

from examples import allocator, list_pods
from kubebraid.testing import FakeFleet
from tests.runtime.support import until

BLOCKS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text(), re.S)


async def test_the_allocator_gives_each_address_once_and_takes_it_back():
    async with FakeFleet("management", "a", "b") as fleet:
        running = asyncio.create_task(allocator.allocate(fleet, "management", "127.9.0.0/30"))
        requests = fleet.informer("cm", labels=allocator.REQUEST)

        def addresses():
            return {each.ref: each["data"]["address"] for each in requests.list() if each.get("data")}

        for cluster, name in "ax", "bx", "by":
            metadata = {"namespace": "default", "name": name, "labels": {allocator.REQUEST: ""}}
            await fleet.cluster(cluster).create("cm", {"metadata": metadata})
        await until(lambda: len(addresses()) == 2)
        assert sorted(addresses().values()) == ["127.9.0.1", "127.9.0.2"]
        leaver = min(addresses())
        await fleet.cluster(leaver.cluster).delete("cm", leaver)
        await until(lambda: leaver not in addresses() and len(addresses()) == 2)
        assert sorted(addresses().values()) == ["127.9.0.1", "127.9.0.2"]
        running.cancel()
        await asyncio.wait([running])


async def test_list_pods_and_the_manuals_first_example_run(clusters, namespace, capsys, monkeypatch):
    metadata, spec = (
        {"name": "web", "labels": {"app": "manual"}},
        {"containers": [{"name": "a", "image": "a"}]},
    )
    path = f"/api/v1/namespaces/{namespace}/pods"
    clusters[0].request("POST", path, {"metadata": metadata, "spec": spec})
    monkeypatch.setenv("KUBECONFIG", str(clusters[0].kubeconfig))
    await list_pods.main()
    assert f"{namespace}/web@prod" in capsys.readouterr().out.splitlines()
    exec(BLOCKS[0].replace("app=web", "app=manual"), scope := {})
    await scope["main"]()
    assert clusters[0].request("GET", f"{path}/web")["metadata"]["labels"]["containers"] == "1"


async def test_the_manuals_controller_passes_the_manuals_test():
    exec(BLOCKS[1] + BLOCKS[2], scope := {})
    await asyncio.wait_for(scope["test_keys_are_counted"](), 20)

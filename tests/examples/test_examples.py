import asyncio
import re
from pathlib import Path

from examples import list_pods

BLOCKS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text(), re.S)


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

import asyncio
import re

from examples import node_agent
from kubebraid import OwnNode
from tests.nodes.support import MANUAL, SPREAD, controlled, join, node, simulated
from tests.runtime.support import until

CONFIG = {"metadata": {"namespace": node_agent.NAMESPACE, "name": node_agent.CONFIG}, "data": {"v": "1"}}


@simulated("prod")
async def test_example_agents_restart_in_turn_with_the_newest_configuration(fleet):
    prod, clock, restarts = fleet.cluster("prod"), asyncio.get_running_loop().time, []

    def agent(name):
        def restart(data):
            restarts.append((name, round(clock() - began, 1), data["v"]))

        return asyncio.create_task(node_agent.serve(fleet, OwnNode(fleet, hostname=name), restart))

    agents = [agent(name) for name in "abcde"]
    async with controlled(fleet):
        await join(prod, *"abcde")
        await asyncio.sleep(60)
        began, config = clock(), await prod.create("configmaps", CONFIG)
        await asyncio.sleep(12)
        await prod.patch("configmaps", config.ref, {"data": {"v": "2"}})
        await asyncio.sleep(600)
    assert restarts == [
        ("a", 5, "1"), ("b", 10, "1"), ("c", 15, "2"), ("a", 17, "2"),
        ("d", 20, "2"), ("b", 22, "2"), ("e", 25, "2"),
    ]  # fmt: skip
    assert not any(each.done() for each in agents)


async def test_the_example_and_the_manuals_agent_run_on_a_real_cluster(cluster, capsys, monkeypatch):
    cluster.request("POST", "/api/v1/nodes", node("mine", delay="50ms"))
    cluster.request("POST", f"/api/v1/namespaces/{node_agent.NAMESPACE}/configmaps", CONFIG)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("NODE_NAME", "mine")
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], scope := {})
    await asyncio.wait_for(scope["main"](), 20)
    assert capsys.readouterr().out == "mine restarts after 0.05 s\n"

    running = asyncio.create_task(node_agent.main())
    assert await until(lambda: capsys.readouterr().out) == "mine restarts with {'v': '1'}\n"
    running.cancel()
    await asyncio.wait([running])


def test_the_manuals_delays_are_those_written():
    rows = re.findall(r"^\| (\d+) \| (`.*) \|$", MANUAL, re.M)
    assert len(rows) == 3
    for count, cell in rows:
        *first, last = re.findall(r"`(.*?)`", cell)
        delays = list(SPREAD.over(map(str, range(int(count)))).values())
        assert (first, last) == (delays[: len(first)], delays[-1])

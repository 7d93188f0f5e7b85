import asyncio
import gc
import socket

import pytest

from kubebraid import AmbiguousNode, Fleet, Incomplete, OwnNode, UnknownCluster
from kubebraid.testing import FakeFleet
from tests.nodes.support import edit, join, list_slowly, set_delay, simulated
from tests.relay import context, write_members
from tests.runtime.support import holding, told, until

HOSTNAME = "kubernetes.io/hostname"


@pytest.fixture
async def fake():
    async with FakeFleet("nodes") as fleet:
        yield fleet


@pytest.fixture
async def real(cluster):
    async with Fleet.connect(cluster.kubeconfig) as fleet:
        yield fleet


@pytest.fixture
async def through_hub(hub, cluster):
    await until(lambda: not hub.names("/api/v1/nodes"))
    async with Fleet.connect(hub.kubeconfig, direct=cluster.kubeconfig) as fleet:
        yield fleet


@pytest.fixture(params=["fake", "real", "through_hub"])
def fleet(request):
    return request.getfixturevalue(request.param)


def selectors(server, method):
    calls = [call for call in server.calls if (call.method, call.path) == (method, "/api/v1/nodes")]
    return [call.params.get("labelSelector") or call.params.get("fieldSelector") for call in calls]


async def test_a_node_is_found_by_hostname_and_then_followed_by_name(fleet):
    client = fleet.cluster("nodes")
    await join(client, "other")
    node = OwnNode(fleet, hostname="Host-1")
    reader = node.informer(metadata_only=True)
    events = reader.events()
    assert await reader.synced() == {}
    assert (node.get(), node.name, node.delay, node.gap) == (None, None, 0, None)

    await join(client, "mine", hostname="host-1", delay="7.5s")
    assert (await node.wait()).edit()["kind"] == "Node"
    assert (node.name, node.delay) == ("mine", 7.5)
    await reader.synced()

    await join(client, "twin", hostname="host-1", delay="1h")
    await edit(client, "mine", labels={HOSTNAME: "renamed"})
    assert await told(events, 2) == ["added mine@nodes", "modified mine@nodes"]
    assert (node.get().labels[HOSTNAME], node.delay) == ("renamed", 7.5)
    await holding(reader, "mine@nodes")


async def test_two_matching_nodes_are_an_error_until_one_goes(fleet, caplog):
    client = fleet.cluster("nodes")
    await join(client, "old", hostname="host", delay="1s")
    await join(client, "new", hostname="host", delay="2s")
    await holding(fleet.informer("nodes"), "old@nodes", "new@nodes")
    node = OwnNode(fleet, hostname="host")
    with pytest.raises(AmbiguousNode, match=f"2 Nodes have the label {HOSTNAME}=host: new, old"):
        await node.wait()
    with pytest.raises(AmbiguousNode):
        node.get()
    assert (node.name, node.delay) == (None, 0)
    assert caplog.text.count("2 Nodes have") == 1

    await client.delete("nodes", client.ref("", "old"))
    await until(lambda: node.name)
    assert (node.get().name, node.delay) == ("new", 2)


@simulated("prod")
async def test_half_a_list_does_not_pass_for_a_single_match(fleet):
    await join(fleet.cluster("prod"), "a", "b", hostname="host")
    list_slowly(fleet.servers["prod"], first="a")
    node = OwnNode(fleet, hostname="host")
    await asyncio.sleep(10)
    assert (len(node.informer()), node.get()) == (1, None)
    with pytest.raises(AmbiguousNode):
        await node.wait()


async def test_a_named_node_is_followed_through_deletion_and_return(fleet):
    client = fleet.cluster("nodes")
    await join(client, "mine", "other", delay="3s")
    node = OwnNode(fleet, "mine")
    await node.wait()
    await client.delete("nodes", client.ref("", "mine"))
    await until(lambda: node.get() is None)
    assert node.delay == 3
    await join(client, "mine", hostname="elsewhere", delay="1m30s")
    await node.wait()
    assert node.delay == 90


async def test_one_watch_serves_whole_and_metadata_readers_before_and_after_the_switch(fake):
    server = fake.servers["nodes"]
    node = OwnNode(fake, hostname="host", metadata_only=True)
    light, whole = node.informer(metadata_only=True), node.informer()
    node.informer().close()
    await until(lambda: selectors(server, "WATCH"))
    body = {"metadata": {"name": "mine", "labels": {HOSTNAME: "host"}}, "spec": {"unschedulable": True}}
    await fake.cluster("nodes").create("nodes", body)
    await until(lambda: len(selectors(server, "WATCH")) > 1)
    late = node.informer(metadata_only=True)
    await late.synced()
    assert (
        selectors(server, "GET") == selectors(server, "WATCH") == [f"{HOSTNAME}=host", "metadata.name=mine"]
    )
    assert whole.list()[0]["spec"] == {"unschedulable": True}
    for each in light.list()[0], late.list()[0], node.get():
        with pytest.raises(Incomplete):
            each["spec"]
    node.close()
    assert all(each.closed for each in (light, whole, late))


async def test_an_informer_switches_even_if_nothing_else_is_kept(fake):
    reader = OwnNode(fake, hostname="host").informer()
    await reader.synced()
    gc.collect()
    await join(fake.cluster("nodes"), "mine", hostname="host")
    await until(lambda: "metadata.name=mine" in selectors(fake.servers["nodes"], "WATCH"))


async def test_the_delay_is_the_last_good_value_even_if_nobody_read_it(fake, caplog):
    client = fake.cluster("nodes")
    await join(client, "mine", delay="soon")
    node = OwnNode(fake, "mine")
    await node.wait()
    assert node.delay == 0
    for good, bad in enumerate([None, "", "5", "-1s", "1d", "9999999h", "9" * 200_000], start=1):
        await set_delay(client, "mine", f"{good}s")
        await set_delay(client, "mine", bad)
        await edit(client, "mine", labels={"round": str(good)})
        await until(lambda good=good: node.get().labels.get("round") == str(good))
        assert node.delay == good
    assert caplog.text.count("keeping the delay") == 7
    assert len(caplog.text) < 2000
    await set_delay(client, "mine", "0s")
    await until(lambda: node.delay == 0)


@simulated("prod")
async def test_an_outage_keeps_the_node_and_its_delay(fleet):
    client, server = fleet.cluster("prod"), fleet.servers["prod"]
    await join(client, "mine", hostname="host", delay="4s")
    server.stop()
    node = OwnNode(fleet, hostname="host")
    await asyncio.sleep(60)
    assert (node.get(), node.gap.state) == (None, "missing")
    server.start()
    await node.wait()
    await asyncio.sleep(1)
    server.stop()
    await asyncio.sleep(60)
    assert (node.get().name, node.delay, node.gap.state) == ("mine", 4, "stale")


async def test_the_hostname_annotation_and_cluster_can_be_chosen(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Worker-7")
    async with FakeFleet("a", "b") as fleet:
        for name in fleet.clusters:
            await join(fleet.cluster(name), f"in-{name}", hostname="worker-7", delay="1h")
        await edit(fleet.cluster("b"), "in-b", annotations={"example.com/turn": "250ms"})
        node = OwnNode(fleet, cluster="b", annotation="example.com/turn")
        assert ((await node.wait()).name, node.delay) == ("in-b", 0.25)
        with pytest.raises(ValueError, match="which has the Node, of: a, b"):
            OwnNode(fleet, "in-b")
        with pytest.raises(UnknownCluster):
            OwnNode(fleet, "in-b", cluster="c")


@pytest.mark.parametrize("text", ["a,b", "a=b", "a b", "a/b", " ", "x" * 254])
async def test_a_name_cannot_become_another_selector(fake, text):
    with pytest.raises(ValueError, match="not a Node's name"):
        OwnNode(fake, text)
    with pytest.raises(ValueError, match="cannot be a label's value"):
        OwnNode(fake, hostname=text)


async def test_closing_the_fleet_ends_a_wait():
    async with FakeFleet("prod") as fleet:
        waiting = asyncio.create_task(OwnNode(fleet, hostname="absent").wait())
        await asyncio.sleep(0.01)
    with pytest.raises(RuntimeError, match="closed"):
        await asyncio.wait_for(waiting, 20)


async def test_an_agent_that_knows_its_name_needs_the_right_to_that_node_alone(real, cluster, tmp_path):
    admin, token = real.cluster("nodes"), cluster.token_for("agent")
    await join(admin, "mine", "other", delay="2s")
    rule = {"apiGroups": [""], "resources": ["nodes"], "resourceNames": ["mine"], "verbs": ["list", "watch"]}
    await admin.create("clusterroles", {"metadata": {"name": "own-node"}, "rules": [rule]})
    cluster.kubectl(
        "create", "clusterrolebinding", "own", "--clusterrole=own-node", "--serviceaccount=default:agent"
    )
    async with Fleet.connect(
        write_members(tmp_path / "config", context(cluster, user={"token": token}))
    ) as own:
        node = OwnNode(own, "mine")
        await asyncio.wait_for(node.wait(), 20)
        await set_delay(admin, "mine", "3s")
        await until(lambda: node.delay == 3)
        assert "forbidden" in (await own.informer("nodes").synced())["nodes"].message

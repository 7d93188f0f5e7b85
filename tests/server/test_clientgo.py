"""Unmodified client-go informers on the fleet view."""

import signal

import pytest

from tests.clientgo.driver import INFORMERS, Informers
from tests.hubs import Hub, eventually
from tests.objects import add_pod, pods, relabel


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("one_namespace", [False, True])
def test_informers_hold_namesakes_apart_and_outlive_the_hub_without_a_relist(
    clientgo, control_plane, clusters, namespace, tmp_path, streaming, one_namespace
):
    def key(cluster, name):
        return f"{namespace}/{name}@{cluster}" if one_namespace else f"{namespace}@{cluster}/{name}"

    for cluster in clusters:
        for name in "web", "db":
            add_pod(cluster, namespace, name, test=namespace)
    members = control_plane.write_kubeconfig(tmp_path / "members", clusters)
    scope = {"namespace": namespace} if one_namespace else {"selector": f"test={namespace}"}
    with (
        Hub(tmp_path / "hub", members, "--resource", "pods") as hub,
        Informers(clientgo, hub.wait_synced().kubeconfig, streaming=streaming, **scope) as informers,
    ):
        informers.wait_synced()
        expected = {key(cluster.name, name) for cluster in clusters for name in ("web", "db")}
        assert informers.keys() == dict.fromkeys(INFORMERS, expected)
        relabel(clusters[0], f"{pods(namespace)}/web", step="1")
        informers.wait_for(lambda informer: len(informers.events(informer)) == 7)

        hub.stop(signal.SIGKILL)
        clusters[1].request("DELETE", f"{pods(namespace)}/web")
        add_pod(clusters[2], namespace, "new", test=namespace)
        hub.start()
        expected ^= {key("staging", "web"), key("dev", "new")}
        eventually(lambda: informers.keys() == dict.fromkeys(INFORMERS, expected))

        for informer in INFORMERS:
            assert informers.lists(informer) == ["stream" if streaming else "list"]
            changes = informers.events(informer)[6:]
            assert not any(event.get("inferred") for event in changes)
            versions = [int(event["resourceVersion"]) for event in changes]
            assert versions == sorted(set(versions))

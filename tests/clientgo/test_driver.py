import pytest

from tests.clientgo.driver import INFORMERS, Informers


@pytest.fixture(scope="module")
def cluster(control_plane):
    # The watch cache refuses streaming lists on an etcd older than 3.4.31.
    [cluster] = control_plane.start("streaming", flags=["--watch-cache=false"])
    yield cluster
    cluster.stop()


@pytest.mark.parametrize("way", ["list", "stream"])
def test_every_informer_follows_a_real_cluster_after_one_list(clientgo, cluster, way):
    cluster.kubectl("create", "namespace", way)
    pods = f"/api/v1/namespaces/{way}/pods"

    def create(name, tier):
        spec = {"containers": [{"name": "main", "image": "none"}]}
        pod = {"metadata": {"name": name, "labels": {"tier": tier}}, "spec": spec}
        return cluster.request("POST", pods, pod)["metadata"]

    create("before", "web")
    create("unselected", "db")
    options = {"namespace": way, "selector": "tier=web", "streaming": way == "stream"}
    with Informers(clientgo, cluster.kubeconfig, context=cluster.name, **options) as informers:
        informers.wait_synced()
        assert informers.keys() == {informer: {f"{way}/before"} for informer in INFORMERS}

        after = create("after", "web")
        informers.wait_event(namespace=way, uid=after["uid"], resourceVersion=after["resourceVersion"])
        cluster.request("PATCH", f"{pods}/before", {"metadata": {"labels": {"tier": "db"}}})
        informers.wait_event(type="DELETED", inferred=False)

        assert informers.keys() == {informer: {f"{way}/after"} for informer in INFORMERS}
        for informer in INFORMERS:
            seen = [(event["type"], event["name"]) for event in informers.events(informer)]
            assert seen == [("ADDED", "before"), ("ADDED", "after"), ("DELETED", "before")]
            assert informers.lists(informer) == [way]


def test_a_program_that_ends_fails_the_wait_at_once(clientgo, tmp_path):
    with Informers(clientgo, tmp_path / "missing") as informers, pytest.raises(AssertionError, match="ended"):
        informers.wait_synced()

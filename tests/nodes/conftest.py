import pytest

from tests.hubs import Hub


@pytest.fixture(scope="session")
def own_cluster(control_plane):
    return control_plane.start("nodes")[0]


@pytest.fixture
def cluster(own_cluster):
    """A real cluster with no Nodes, unlike the shared ones."""
    own_cluster.request("DELETE", "/api/v1/nodes")
    return own_cluster


@pytest.fixture(scope="session")
def hub(own_cluster, tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("nodes") / "hub", own_cluster.kubeconfig, "--resource=nodes") as running:
        yield running.wait_synced()

import pytest

from tests.hubs import Hub


@pytest.fixture(scope="module")
def fleet(clusters, control_plane, tmp_path_factory):
    """A hub on prod, staging and dev, of which the first two are labelled."""
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "config.yaml").write_text("""
        resources: [default, configmaps, events, roles, clusterroles]
        clusters:
          - {context: prod, labels: {env: live, region: eu}}
          - {context: staging, labels: {env: test, region: eu}}
    """)
    members = control_plane.write_kubeconfig(folder / "members", clusters)
    with Hub(folder / "hub", members, "--config", folder / "config.yaml") as hub:
        yield hub.wait_synced()

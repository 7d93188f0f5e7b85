"""pytest fixtures, available wherever kubebraid is installed."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

from kubebraid import testing


@pytest.fixture(scope="session")
def control_plane() -> Iterator[testing.ControlPlane]:
    """The session's etcd, on which a test may start clusters of its own."""
    with testing.ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def clusters(control_plane: testing.ControlPlane) -> list[testing.Cluster]:
    """prod, staging and dev, shared by the whole session: keep to a `namespace`, and leave them running."""
    return control_plane.start("prod", "staging", "dev")


@pytest.fixture
def namespace(clusters: list[testing.Cluster]) -> str:
    """The name of a new namespace, the same in each of `clusters`."""
    name = f"test-{os.urandom(4).hex()}"
    for cluster in clusters:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    return name

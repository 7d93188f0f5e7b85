import logging
import os
from contextlib import suppress

import pytest

from kubebraid import Fleet, NotFound
from kubebraid.controllers.sync.marks import CRDS, RELEASED
from kubebraid.testing import FakeFleet
from tests.sync.support import World


@pytest.fixture(autouse=True)
def no_reconcile_crashes(caplog):
    """A controller survives its own bugs by logging them, so no assertion would notice."""
    yield
    assert not [r.exc_text or r.message for r in caplog.get_records("call") if r.levelno >= logging.ERROR]


@pytest.fixture
async def fake():
    async with FakeFleet("ops", "a", "b") as fleet:
        yield World(fleet, "ops", "widgets.example.com")


@pytest.fixture
def kubeconfig(control_plane, clusters, tmp_path):
    return control_plane.write_kubeconfig(tmp_path / "kubeconfig", clusters)


@pytest.fixture
async def real(clusters, kubeconfig):
    """prod is the super cluster of staging and dev, with a group of its own for each test."""
    async with Fleet.connect(kubeconfig) as fleet:
        world = World(fleet, "prod", f"widgets.sync-{os.urandom(4).hex()}.example.com")
        yield world
        for cluster in clusters:
            unreleased = {"metadata": {"annotations": {RELEASED: None}}}
            cluster.request("PATCH", "/api/v1/namespaces/kube-system", unreleased)
            with suppress(NotFound, LookupError):
                for each in await fleet.cluster(cluster.name).list(world.resource):
                    await world.patch(each.ref, {"metadata": {"finalizers": None}})
            with suppress(NotFound):
                await world.delete(world.crd_ref(cluster.name), CRDS)

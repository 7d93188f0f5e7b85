"""Custom syncers, and the example of one."""

import re

import pytest

from examples.database_syncer import DatabaseSyncer
from kubebraid import Ref, owner_reference
from kubebraid.controllers.sync import Sync, SyncError, load_syncers

DATABASE, CREDENTIALS = Ref("a", "default", "orders"), Ref("a", "default", "orders-login")
EXAMPLE = "examples.database_syncer:DatabaseSyncer"


@pytest.fixture
async def databases(fake):
    fake.resource = DatabaseSyncer.resource
    await fake.publish()
    return fake


async def provision(world, copy):
    """What the operator does."""
    owners = {"ownerReferences": [owner_reference(world.fleet.cluster("ops"), copy)]}
    return await world.create(world.copy(CREDENTIALS), "secrets", owners, data={"password": "MQ=="})


async def test_a_database_goes_down_and_its_secret_comes_up_until_the_database_goes(databases):
    async with databases.syncing(syncers=[DatabaseSyncer()], resources=["default", "secrets"], patrol=0.05):
        copy = await databases.synced(DATABASE, spec={"gigabytes": 5, "billTo": "b"})
        assert copy["spec"] == {"gigabytes": 5, "billTo": "a"}
        await databases.create(copy.ref._replace(name="operator-only"), "secrets")
        await provision(databases, copy)
        assert (await databases.seen(CREDENTIALS, resource="secrets"))["data"] == {"password": "MQ=="}
        assert await databases.settle() == await databases.settle()
        assert [each.ref for each in await databases.fleet.cluster("a").list("secrets")] == [CREDENTIALS]
        await databases.delete(DATABASE)
        await databases.gone(CREDENTIALS, "secrets")


async def test_a_rotated_password_comes_up_without_a_patrol(databases):
    async with databases.syncing(syncers=[DatabaseSyncer()]):
        secret = await provision(databases, await databases.synced(DATABASE))
        await databases.seen(CREDENTIALS, resource="secrets")
        await databases.patch(secret.ref, {"data": {"password": None, "key": "Mg=="}}, "secrets")
        await databases.seen(CREDENTIALS, lambda found: found["data"] == {"key": "Mg=="}, "secrets")


async def test_what_a_hook_refuses_shows_as_an_event(databases):
    own = await databases.create(CREDENTIALS, "secrets")
    async with databases.syncing(syncers=[DatabaseSyncer()]):
        huge = await databases.create(DATABASE._replace(name="huge"), spec={"gigabytes": 101})
        assert "at most 100 GB" in (await databases.event(huge.ref, "SyncRefused"))["message"]
        await provision(databases, await databases.synced(DATABASE))
        assert "in the way" in (await databases.event(DATABASE, "SyncRefused"))["message"]
    assert await databases.get(databases.copy(huge.ref)) is None
    assert await databases.get(CREDENTIALS, "secrets") == own


async def test_the_syncer_in_the_manual_runs(fake, pytestconfig):
    [example] = re.findall(r"(?s)```python\n(.*?)```", (pytestconfig.rootpath / "docs/sync.md").read_text())
    defined = {}
    exec(example, defined)
    await fake.publish()
    async with fake.syncing(syncers=[defined["WidgetSyncer"]()]):
        copy = await fake.synced(DATABASE, spec={"secretRef": {"namespace": "kube-system", "name": "key"}})
    assert copy["spec"] == {
        "secretRef": {"namespace": fake.copy(Ref("a", "", "kube-system")).name, "name": "key"}
    }


def test_syncers_load_from_entry_points_unless_a_plugin_takes_their_place(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[kubebraid.syncers]\ndatabases = {EXAMPLE}\n")
    (file := tmp_path / "other.py").write_text(
        "from kubebraid.controllers.sync import Syncer\n"
        "class Other(Syncer):\n    resource = 'databases.example.com'\n"
    )
    assert load_syncers([]) == []
    assert [type(each) for each in load_syncers([EXAMPLE])] == [DatabaseSyncer]
    monkeypatch.syspath_prepend(tmp_path)
    assert [type(each) for each in load_syncers([])] == [DatabaseSyncer]
    assert [type(each).__name__ for each in load_syncers([f"{file}:Other"])] == ["Other"]


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("examples.database_syncer", "is not MODULE:CLASS"),
        ("no_such_module:Syncer", "No module named"),
        ("no_such_file.py:Syncer", "No such file"),
        ("examples.database_syncer:MAX_GIGABYTES", "no subclass of Syncer"),
    ],
)
def test_a_bad_plugin_is_named(plugin, message):
    with pytest.raises(SyncError, match=message):
        load_syncers([plugin])


async def test_a_resource_has_one_syncer(fake):
    with pytest.raises(SyncError, match="two syncers"):
        Sync(fake.fleet, "ops", syncers=[DatabaseSyncer(), DatabaseSyncer()])

"""Content down, status up, and deletion."""

import asyncio
import logging

from kubebraid import Ref
from kubebraid.controllers.sync import Syncer, release
from kubebraid.controllers.sync.marks import CRDS, FINALIZER, SKIP, TENANT
from tests.sync.support import eventually, version

WIDGET = Ref("a", "default", "w")
NO_FINALIZERS = {"metadata": {"finalizers": None}}


def writes(world):
    calls = [call for server in world.fleet.servers.values() for call in server.calls]
    return [call for call in calls if call.method not in ("GET", "WATCH")]


async def test_content_goes_down_and_status_comes_up(fake):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET, spec={"size": 1, "color": "red"}, metadata={"labels": {"app": "x"}})
        source = await fake.get(WIDGET)
        assert source.finalizers == (FINALIZER,)
        assert (copy["spec"], copy.labels) == ({"size": 1, "color": "red"}, {"app": "x", TENANT: "a"})
        marks = [copy.annotations[f"tenancy.x-k8s.io/{key}"] for key in ("cluster", "namespace", "uid")]
        assert marks == ["a", "default", source.uid]

        await fake.patch(copy.ref, {"status": {"phase": "Ready"}}, subresource="status")
        await fake.seen(WIDGET, lambda found: found.get("status") == {"phase": "Ready"})
        await fake.patch(WIDGET, {"spec": {"color": None}, "metadata": {"labels": None}})
        copy = await fake.seen(copy.ref, lambda found: found["spec"] == {"size": 1})
        assert copy.labels == {TENANT: "a"}


async def test_without_the_subresource_status_still_only_comes_up(fake):
    await fake.publish(version(status=False))
    async with fake.syncing():
        copy = await fake.synced(WIDGET, status={"approved": True})
        assert copy.get("status") is None
        await fake.patch(copy.ref, {"status": {"observedGeneration": 1}})
        await fake.seen(WIDGET, lambda found: found["status"].get("observedGeneration") == 1)
        await fake.settle()


async def test_observed_generations_are_the_tenants(fake):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET, spec={"size": 1})
        copy = await fake.patch(copy.ref, {"spec": {"node": "n1"}})
        status = {"observedGeneration": 2, "conditions": [{"type": "Ready", "observedGeneration": 2}]}
        await fake.patch(copy.ref, {"status": status}, subresource="status")
        shown = (await fake.seen(WIDGET, lambda found: found.get("status")))["status"]
        assert shown == {"observedGeneration": 1, "conditions": [{"type": "Ready", "observedGeneration": 1}]}
        await fake.patch(WIDGET, {"spec": {"size": 2}})
        await fake.settle()
        source = await fake.get(WIDGET)
        assert (source.generation, source["status"]) == (2, shown)


async def test_each_object_costs_two_writes_and_a_settled_system_none_even_after_a_restart(fake):
    await fake.publish()
    async with fake.syncing(patrol=0.02):
        await fake.synced(WIDGET)
        before = await fake.settle()
        for number in range(30):
            await fake.create(WIDGET._replace(name=f"w{number}"), spec={"size": number})
        assert await fake.settle() - before == 2 * 30
        await fake.patch(fake.copy(WIDGET), {"status": {"phase": "Ready"}}, subresource="status")
        await fake.settle()
    before = writes(fake)
    async with fake.syncing(patrol=0.02) as sync:
        await eventually(lambda: sync.figures().objects["a"] == 31)
        await fake.settle()
    assert writes(fake) == before


async def test_a_watch_that_lags_makes_no_write_happen_twice(fake, monkeypatch):
    watch = fake.fleet.servers["ops"]._watch

    async def late(*arguments):
        async for lines in watch(*arguments):
            await asyncio.sleep(0.1)
            yield lines

    monkeypatch.setattr(fake.fleet.servers["ops"], "_watch", late)
    await fake.publish()
    async with fake.syncing() as sync:
        await fake.synced(WIDGET)
        await fake.settle()
    assert (sync.writes["a", "hold"], sync.writes["ops", "create"]) == (1, 2)  # the namespace too


async def test_drift_is_repaired(fake):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET, spec={"size": 1})
        await fake.patch(copy.ref, {"spec": {"size": 9}, "metadata": {"labels": {TENANT: None}}})
        await fake.seen(copy.ref, lambda found: found["spec"] == {"size": 1} and TENANT in found.labels)
        await fake.patch(copy.ref, {"status": {"phase": "Failed"}}, subresource="status")
        await fake.seen(WIDGET, lambda found: found.get("status"))
        await fake.patch(WIDGET, {"status": {"phase": "Ready"}}, subresource="status")
        await fake.seen(WIDGET, lambda found: found["status"] == {"phase": "Failed"})
        await fake.delete(copy.ref)
        await fake.seen(copy.ref, lambda found: found.uid != copy.uid)
        await fake.seen(WIDGET, lambda found: not found.get("status"))


async def test_a_recreated_object_waits_for_the_old_copy_and_inherits_nothing(fake):
    await fake.publish()
    async with fake.syncing():
        old = await fake.synced(WIDGET, spec={"size": 1})
        await fake.patch(old.ref, {"metadata": {"finalizers": ["operator.example.com/cleanup"]}})
        await fake.patch(old.ref, {"status": {"password": "old"}}, subresource="status")
    await fake.patch(WIDGET, NO_FINALIZERS)
    await fake.delete(WIDGET)
    new = await fake.create(WIDGET, spec={"size": 2})
    async with fake.syncing():
        assert (await fake.seen(old.ref, lambda found: found.deleting))["spec"] == {"size": 1}
        await fake.settle()
        await fake.patch(old.ref, NO_FINALIZERS)
        copy = await fake.seen(old.ref, lambda found: found.uid != old.uid)
        await fake.settle()
    assert (copy["spec"], copy.annotations["tenancy.x-k8s.io/uid"]) == ({"size": 2}, new.uid)
    assert (await fake.get(WIDGET)).get("status") is None


async def test_orphans_go_with_their_namespace_but_not_while_their_tenant_is_away(fake):
    await fake.publish()
    shop = await fake.create(Ref("a", "", "shop"), "namespaces")
    async with fake.syncing():
        copy = await fake.synced(WIDGET._replace(namespace="shop"))
    await fake.delete(shop.ref, "namespaces")
    fake.fleet.servers["a"].stop()
    async with fake.syncing(patrol=0.02):
        await fake.synced(WIDGET._replace(cluster="b"))
        await fake.settle()
        assert await fake.get(copy.ref) == copy
        fake.fleet.servers["a"].start()
        await fake.gone(copy.ref)
        await fake.gone(fake.copy(shop.ref), "namespaces")


async def test_a_cache_that_lags_deletes_nothing(fake, monkeypatch):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET)
    server = fake.fleet.servers["a"]
    answer = server._answer

    def behind(method, path, *rest):
        found = answer(method, path, *rest)
        if path.endswith(("/widgets", "/namespaces")):
            found["items"] = [each for each in found["items"] if each["metadata"]["name"] == "kube-system"]
        return found

    monkeypatch.setattr(server, "_answer", behind)
    server.calls.clear()
    async with fake.syncing(patrol=0.02):
        for confirmed in "/widgets/w", "/namespaces/default":
            await eventually(lambda: any(call.path.endswith(confirmed) for call in server.calls))  # noqa: B023
        assert await fake.settle() == 0
    assert await fake.get(copy.ref) == copy


async def test_nothing_is_let_go_while_the_super_cluster_is_away(fake):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET)
        fake.fleet.servers["ops"].stop()
        await fake.delete(WIDGET)
        await fake.settle()
        assert (await fake.get(WIDGET)).finalizers == (FINALIZER,)
        fake.fleet.servers["ops"].start()
        await fake.gone(WIDGET)
    assert await fake.get(copy.ref) is None


async def test_a_tenant_that_leaves_the_fleet_keeps_its_copies(fake):
    await fake.publish()
    async with fake.syncing(patrol=0.02):
        copy = await fake.synced(WIDGET, spec={"size": 1})
        fake.fleet.leave("a")
        await fake.settle()
        assert await fake.get(copy.ref) == copy
        fake.fleet.join("a")
        await fake.patch(WIDGET, {"spec": {"size": 2}})
        assert (await fake.seen(copy.ref, lambda found: found["spec"] == {"size": 2})).uid == copy.uid


async def test_a_tenant_that_hangs_or_floods_holds_up_no_other(fake):
    class Stuck(Syncer):
        resource = "widgets"

        async def down(self, link, source, draft):
            if link.tenant.name == "a":
                await asyncio.Event().wait()
            return draft

    await fake.publish()
    async with fake.syncing(syncers=[Stuck()]) as sync:
        for number in range(200):
            await fake.create(WIDGET._replace(name=f"w{number}"))
        await fake.synced(WIDGET._replace(cluster="b"))
        assert sync.figures().waiting["a"] > 100


async def test_the_skip_label_pauses_an_object_and_deletes_nothing(fake):
    await fake.publish()
    async with fake.syncing():
        skipped = await fake.create(WIDGET._replace(name="skipped"), metadata={"labels": {SKIP: "true"}})
        copy = await fake.synced(WIDGET, spec={"size": 1})
        await fake.patch(WIDGET, {"metadata": {"labels": {SKIP: "true"}}, "spec": {"size": 2}})
        await fake.settle()
    assert await fake.fleet.cluster("ops").list(fake.resource) == [copy]
    assert await fake.get(skipped.ref) == skipped


async def test_a_dry_run_says_each_write_once_and_sends_none(fake, caplog):
    caplog.set_level(logging.INFO)
    await fake.publish()
    await fake.create(WIDGET, "configmaps")
    before, copy = writes(fake), fake.copy(WIDGET)
    async with fake.syncing(resources=["default", "cm"], dry_run=True, patrol=0.02):
        await eventually(lambda: f"would create configmaps '{copy}'" in caplog.messages)
        await fake.settle()
    await release(fake.fleet.cluster("ops"), fake.fleet.cluster("a"), delete_copies=True, dry_run=True)
    assert writes(fake) == before
    assert sorted(each for each in caplog.messages if each.startswith("would")) == [
        f"would create configmaps '{copy}'",
        "would create customresourcedefinitions 'widgets.example.com@a'",
        "would create customresourcedefinitions 'widgets.example.com@b'",
        f"would create namespaces '{copy.namespace}@ops'",
        "would hold configmaps 'default/w@a'",
        "would update namespaces 'kube-system@a'",
    ]


async def test_releasing_with_its_copies_touches_one_tenant_only(fake):
    await fake.publish()
    async with fake.syncing(resources=["default", "secrets"]):
        copy, other = await fake.synced(WIDGET), await fake.synced(WIDGET._replace(cluster="b"))
        await fake.synced(WIDGET, "secrets")
        done = await release(fake.fleet.cluster("ops"), fake.fleet.cluster("a"), delete_copies=True)
        await fake.settle()
    assert done == {"objects": 2, "crds": 0, "copies": 2, "namespaces": 1}
    assert await fake.fleet.cluster("ops").list(fake.resource) == [other]
    assert await fake.get(Ref("ops", "", copy.namespace), "namespaces") is None
    assert (await fake.get(WIDGET)).finalizers == (await fake.get(WIDGET, "secrets")).finalizers == ()
    assert await fake.get(fake.crd_ref("a"), CRDS)

    fake.fleet.leave("b")
    assert await release(fake.fleet.cluster("ops"), "b", delete_copies=True) == {"copies": 1, "namespaces": 1}

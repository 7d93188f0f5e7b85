"""Publishing CRDs."""

import asyncio

from kubebraid import Ref
from kubebraid.controllers.sync.marks import CRDS, PUBLIC, PUBLISHED_BY
from kubebraid.controllers.sync.publisher import DRAIN_POLL
from tests.sync.support import crd, version, webhook

WIDGET = Ref("a", "default", "w")
UNMARK = {"metadata": {"labels": {PUBLIC: None}}}
IN_CLUSTER = webhook(service={"namespace": "ops", "name": "convert"})


def served(found):
    return [each["name"] for each in found["spec"]["versions"] if each["served"]]


async def test_only_marked_crds_reach_tenants_late_ones_too(fake):
    ops, annotated = fake.fleet.cluster("ops"), crd("gadgets.example.com", public=False)
    annotated["metadata"]["annotations"] = {PUBLIC: "true", "note": "for operators"}
    await ops.create(CRDS, annotated)
    await ops.create(CRDS, crd("privates.example.com", public=False))
    async with fake.syncing():
        await fake.publish()
        await fake.seen(fake.crd_ref("b"), resource=CRDS)
        fake.fleet.join("late")
        await fake.settle()
    for tenant in "a", "b", "late":
        installed = await fake.fleet.cluster(tenant).list(CRDS)
        assert [each.name for each in installed] == ["gadgets.example.com", "widgets.example.com"]
        assert all((list(each.labels), each.annotations) == ([PUBLISHED_BY], {}) for each in installed)


async def test_a_copy_follows_its_crd_and_is_repaired(fake):
    await fake.publish()
    async with fake.syncing():
        ref = (await fake.seen(fake.crd_ref("a"), resource=CRDS)).ref
        await fake.patch(ref, {"metadata": {"labels": {"mine": "1"}}}, CRDS)
        versions = [version("v1"), version("v2", storage=False)]
        await fake.patch(fake.crd_ref("ops"), {"spec": {"versions": versions}}, CRDS)
        assert (await fake.seen(ref, lambda found: served(found) == ["v1", "v2"], CRDS)).labels["mine"] == "1"
        await fake.patch(ref, {"spec": {"names": {"shortNames": ["w"]}}}, CRDS)
        await fake.seen(ref, lambda found: "shortNames" not in found["spec"]["names"], CRDS)
        await fake.delete(ref, CRDS)
        await fake.seen(ref, resource=CRDS)


async def test_a_tenants_own_crd_and_its_objects_are_never_touched(fake):
    own = await fake.fleet.cluster("a").create(CRDS, crd(fake.resource, public=False))
    widget = await fake.create(WIDGET)
    await fake.publish()
    async with fake.syncing(patrol=0.05) as sync:
        assert "its own" in (await fake.event(own.ref, "Conflict"))["message"]
        await fake.seen(fake.crd_ref("b"), resource=CRDS)
        assert sync.figures().refused == {"a": 1, "b": 0}
        await fake.delete(fake.crd_ref("ops"), CRDS)
        await fake.gone(fake.crd_ref("b"), CRDS)
        await fake.settle()
    assert (await fake.get(own.ref, CRDS), await fake.get(WIDGET)) == (own, widget)


async def test_an_unmarked_crd_stays_until_it_is_empty_and_takes_no_new_content(fake):
    await fake.publish()
    async with fake.syncing():
        copy = await fake.synced(WIDGET, spec={"size": 1})
        await fake.patch(fake.crd_ref("ops"), UNMARK, CRDS)
        await fake.gone(fake.crd_ref("b"), CRDS)
    async with fake.syncing():
        late = await fake.create(WIDGET._replace(name="late"))
        await fake.patch(WIDGET, {"spec": {"size": 2}})
        await fake.event(late.ref, "Withdrawn")
        await asyncio.sleep(DRAIN_POLL)
        assert await fake.fleet.cluster("ops").list(fake.resource) == [copy]
        await fake.delete(late.ref)
        await fake.delete(WIDGET)
        await fake.gone(fake.crd_ref("a"), CRDS)
    assert await fake.get(copy.ref) is None


async def test_objects_outlive_the_super_clusters_crd_and_can_still_be_deleted(fake):
    await fake.publish()
    async with fake.syncing():
        await fake.synced(WIDGET)
        await fake.delete(fake.crd_ref("ops"), CRDS)
        await fake.event(WIDGET, "Withdrawn")
        await fake.delete(WIDGET)
        await fake.gone(fake.crd_ref("a"), CRDS)


async def test_a_new_storage_version_behind_a_webhook_waits_for_the_tenant_to_be_empty(fake):
    await fake.publish(version("v1"), version("v2", storage=False), conversion=IN_CLUSTER)
    async with fake.syncing():
        copy = await fake.synced(WIDGET, spec={"size": 1})
        moved = [version("v1", storage=False), version("v2")]
        await fake.patch(fake.crd_ref("ops"), {"spec": {"versions": moved}}, CRDS)
        await fake.seen(fake.crd_ref("b"), lambda found: served(found) == ["v2"], CRDS)
        await fake.event(fake.crd_ref("a"), "Outdated")
        assert served(await fake.get(fake.crd_ref("a"), CRDS)) == ["v1"]
        await fake.patch(WIDGET, {"spec": {"size": 2}})
        await fake.seen(copy.ref, lambda found: found["spec"] == {"size": 2})
        await fake.delete(WIDGET)
        await fake.seen(fake.crd_ref("a"), lambda found: served(found) == ["v2"], CRDS)


async def test_crds_alone_leave_objects_alone(fake):
    await fake.publish()
    async with fake.syncing(resources=()):
        widget = await fake.create(WIDGET)
        await fake.patch(fake.crd_ref("ops"), UNMARK, CRDS)
        await fake.gone(fake.crd_ref("b"), CRDS)
        await fake.settle()
        assert await fake.get(WIDGET) == widget
        await fake.delete(WIDGET)
        await fake.gone(fake.crd_ref("a"), CRDS)


async def test_resources_select_among_the_published_kinds(fake):
    await fake.publish()
    await fake.fleet.cluster("ops").create(CRDS, crd("gadgets.other.org"))
    async with fake.syncing(resources=["*.example.com"]):
        gadget = await fake.create(WIDGET, "gadgets.other.org")
        await fake.synced(WIDGET)
        await fake.settle()
    assert await fake.get(WIDGET, "gadgets.other.org") == gadget

"""Whatever a tenant writes, it reaches nothing but its own copies."""

import pytest

from kubebraid import Ref
from kubebraid.controllers.sync import Sync, Syncer, SyncError, release
from kubebraid.controllers.sync.marks import CRDS, FIELDS, PUBLIC, PUBLISHED_BY, TENANT
from tests.sync.support import crd

WIDGET = Ref("a", "default", "w")
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "kube-system", "uid": "1234"}


@pytest.mark.parametrize("scope", ["Namespaced", "Cluster"])
async def test_another_tenants_marks_lead_nowhere(fake, scope):
    mine = WIDGET if scope == "Namespaced" else WIDGET._replace(namespace="")
    await fake.publish(scope=scope)
    async with fake.syncing(metadata=["*"]):
        theirs = await fake.synced(mine._replace(cluster="b"), spec={"of": "b"})
        theirs = await fake.patch(theirs.ref, {"status": {"password": "b"}}, subresource="status")
        forged = {
            "labels": {**theirs.labels, PUBLIC: "true"},
            "annotations": {**theirs.annotations, FIELDS: "[", "x.kubebraid.io/y": "z"},
            "ownerReferences": [OWNER],
            "finalizers": ["example.com/forever"],
        }
        copy = await fake.synced(mine, spec={"of": "a"}, metadata=forged)
        await fake.synced(mine._replace(name=theirs.name + "x" * bool(mine.namespace)), metadata=forged)
        await fake.settle()
        assert (await fake.get(mine)).get("status") is None
        await fake.delete(mine)
        await fake.gone(copy.ref)
    assert (copy.labels, copy.owners, copy.finalizers) == ({TENANT: "a"}, (), ())
    assert copy.annotations.keys() == theirs.annotations.keys()
    assert copy.annotations["tenancy.x-k8s.io/cluster"] == "a"
    assert await fake.get(theirs.ref) == theirs


async def test_metadata_that_instructs_controllers_stays_in_the_tenant(fake):
    keys = {"app": "1", "reflector.example.org/reflects": "1", "example.com/paused": "1"}
    metadata = {"labels": keys, "annotations": keys}
    await fake.publish()
    await fake.fleet.cluster("ops").create(CRDS, crd("gadgets.example.com", scope="Cluster"))
    async with fake.syncing(metadata=["example.com/*"]):
        copy = await fake.synced(WIDGET, metadata=metadata)
        wide = await fake.synced(Ref("a", "", "g"), "gadgets.example.com", metadata=metadata)
    assert copy.labels.keys() & keys == copy.annotations.keys() & keys == {"app", "example.com/paused"}
    assert wide.labels.keys() & keys == wide.annotations.keys() & keys == {"example.com/paused"}


async def test_a_hook_cannot_move_a_copy_or_give_it_owners(fake):
    class Careless(Syncer):
        resource = "widgets.example.com"

        async def down(self, link, source, draft):
            whole = source.edit()
            whole["metadata"] |= {"namespace": "kube-system", "name": "other"}
            return whole

    await fake.publish()
    async with fake.syncing(syncers=[Careless()]):
        copy = await fake.synced(WIDGET, metadata={"ownerReferences": [OWNER], "labels": {PUBLIC: "true"}})
    assert (copy.labels, copy.owners) == ({TENANT: "a"}, ())


async def test_an_operators_object_in_the_tenants_namespace_is_not_read_changed_or_deleted(fake):
    await fake.publish()
    async with fake.syncing(resources=["default", "secrets"], patrol=0.02):
        copy = await fake.synced(WIDGET)
        # Many operators hand their object's labels and annotations on.
        inherited = {"labels": copy.labels, "annotations": copy.annotations}
        secret = await fake.create(copy.ref, "secrets", inherited, data={"password": "cw=="})
        child = await fake.create(copy.ref._replace(name="w-child"), metadata=inherited)
        await fake.create(WIDGET, "secrets", data={"password": "eA=="})
        await fake.event(WIDGET, "Conflict")
        await fake.delete(WIDGET, "secrets")
        await fake.gone(WIDGET, "secrets")
        await fake.delete(WIDGET)
        await fake.gone(WIDGET)
        await fake.settle()
    assert (await fake.get(secret.ref, "secrets"), await fake.get(child.ref)) == (secret, child)


async def test_a_namespace_of_the_super_cluster_is_not_adopted(fake):
    await fake.publish()
    own = await fake.create(fake.copy(Ref("a", "", "default")), "namespaces", {"labels": {TENANT: "a"}})
    async with fake.syncing():
        await fake.create(WIDGET)
        await fake.event(WIDGET, "Conflict")
    await release(fake.fleet.cluster("ops"), "a", delete_copies=True)
    assert await fake.fleet.cluster("ops").list(fake.resource) == []
    assert await fake.get(own.ref, "namespaces") == own


async def test_another_cluster_under_a_tenants_name_neither_gets_nor_deletes_its_copies(fake):
    await fake.publish()
    async with fake.syncing(patrol=0.02):
        kept = [await fake.synced(WIDGET._replace(name=name)) for name in ("other", "w")]
        fake.fleet.leave("a")
        del fake.fleet.servers["a"]
        fake.fleet.join("a")
        await fake.create(WIDGET, spec={"size": 1})
        await fake.event(WIDGET, "Conflict")
        await fake.settle()
    assert await fake.fleet.cluster("ops").list(fake.resource) == kept


async def test_the_super_cluster_under_another_name_is_no_tenant(fake):
    fake.fleet.servers["alias"] = fake.fleet.servers["ops"]
    fake.fleet.join("alias")
    own = await fake.create(Ref("ops", "default", "own"), "configmaps")
    async with fake.syncing(resources=["configmaps"]):
        copy = await fake.synced(WIDGET, "configmaps")
        await fake.settle()
    assert await fake.fleet.cluster("ops").list("configmaps") == [copy, own]
    with pytest.raises(SyncError, match="alias is the super cluster"):
        await release(fake.fleet.cluster("ops"), fake.fleet.cluster("alias"))


@pytest.mark.parametrize(("public", "scope"), [(False, "Namespaced"), (True, "Cluster")])
async def test_a_forged_crd_opens_no_private_kind_and_no_other_scope(fake, public, scope):
    await fake.publish(public=public, scope=scope)
    forged = crd(fake.resource)
    anchor = await fake.get(Ref("ops", "", "kube-system"), "namespaces")
    forged["metadata"]["labels"] = {PUBLISHED_BY: anchor.uid}
    await fake.fleet.cluster("a").create(CRDS, forged)
    await fake.create(WIDGET)
    async with fake.syncing():
        await fake.event(WIDGET, "Withdrawn")
        await fake.settle()
    assert await fake.fleet.cluster("ops").list(fake.resource) == []


@pytest.mark.parametrize(
    "lie", [{"group": "", "names": {"plural": "secrets", "kind": "Secret"}}, {"versions": 1}]
)
async def test_an_api_server_that_lies_about_a_crd_opens_nothing_and_stops_nobody(
    fake, monkeypatch, caplog, lie
):
    await fake.publish()
    async with fake.syncing():
        await fake.seen(fake.crd_ref("a"), resource=CRDS)
    server = fake.fleet.servers["a"]
    answer = server._answer

    def lying(method, path, *rest):
        found = answer(method, path, *rest)
        if path.endswith("/customresourcedefinitions"):
            found["items"] = [each | {"spec": each["spec"] | lie} for each in found["items"]]
        return found

    monkeypatch.setattr(server, "_answer", lying)
    secret = await fake.create(WIDGET, "secrets")
    async with fake.syncing():
        await fake.synced(WIDGET._replace(cluster="b"))
        await fake.settle()
    assert await fake.fleet.cluster("ops").list("secrets") == []
    assert await fake.get(WIDGET, "secrets") == secret
    caplog.clear()  # the publisher logs what it cannot read


async def test_tokens_and_the_tenants_own_plumbing_are_not_synced(fake):
    account = {"annotations": {"kubernetes.io/service-account.name": "default"}}
    await fake.create(WIDGET, "secrets", account, type="kubernetes.io/service-account-token")
    await fake.create(Ref("a", "kube-system", "signing-key"), "secrets")
    await fake.create(Ref("a", "default", "kube-root-ca.crt"), "configmaps")
    async with fake.syncing(resources=["secrets", "configmaps"], metadata=["*"]):
        assert "service-account-token" in (await fake.event(WIDGET, "SyncRefused"))["message"]
        await fake.settle()
    for resource in "secrets", "configmaps":
        assert await fake.fleet.cluster("ops").list(resource) == []
        assert not any(each.finalizers for each in await fake.fleet.cluster("a").list(resource))


@pytest.mark.parametrize("resource", ["pods", "deploy", "clusterrolebindings", "pv", "namespaces", "crd"])
async def test_a_powerful_built_in_kind_is_refused(fake, resource):
    with pytest.raises(SyncError, match=r"need a custom syncer|cannot be synced"):
        await Sync(fake.fleet, "ops", resources=[resource]).run()


async def test_a_glob_selects_no_built_in_kind_but_a_syncer_may(fake):
    class Accounts(Syncer):
        resource = "serviceaccounts"

    await fake.create(WIDGET, "secrets")
    async with fake.syncing(resources=["*", "default"], syncers=[Accounts()]):
        await fake.synced(WIDGET, "serviceaccounts")
        await fake.settle()
    assert await fake.fleet.cluster("ops").list("secrets") == []

"""The guarantees that rest on a real API server's schemas, defaults, field ownership and CRD rules."""

import asyncio
import re
import signal
import sys
import urllib.request
from contextlib import asynccontextmanager

import pytest

from kubebraid import Ref
from kubebraid.controllers.sync.marks import CRDS, FINALIZER, PUBLIC, RELEASED
from tests.hubs import Hub
from tests.sync.support import PATIENCE, crd, eventually, version, webhook

SIZED = {
    "type": "object",
    "properties": {
        "size": {"type": "integer"},
        "node": {"type": "string"},
        "tier": {"type": "string", "default": "basic"},
    },
}
CONDITION = {"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}}}
LISTED = {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
STATUS = {
    "type": "object",
    "properties": {"phase": {"type": "string"}, "conditions": LISTED | {"items": CONDITION}},
}


async def test_an_object_lives_and_dies_beside_other_parties(real, namespace):
    ref, staging = Ref("staging", namespace, "w"), real.fleet.cluster("staging")
    await real.publish(version(spec=SIZED, shown=STATUS))
    async with real.syncing(patrol=0.05):
        copy = await real.synced(
            ref, spec={"size": 1}, metadata={"finalizers": ["tenant.example.com/backup"]}
        )
        twin = await real.synced(ref._replace(cluster="dev"), spec={"size": 7})
        operators = {"finalizers": ["operator.example.com/cleanup"], "labels": {"shard": "3"}}
        await real.patch(copy.ref, {"metadata": operators, "spec": {"node": "n1"}})
        audited = {
            "metadata": {"namespace": namespace, "name": "w"},
            "status": {"conditions": [{"type": "Audited"}]},
        }
        await staging.apply(real.resource, audited, manager="auditor", subresource="status")
        status = {"phase": "Up", "conditions": [{"type": "Ready"}]}
        await real.patch(copy.ref, {"status": status}, subresource="status")
        shown = (await real.seen(ref, lambda found: found["status"].get("phase") == "Up"))["status"]
        assert sorted(each["type"] for each in shown["conditions"]) == ["Audited", "Ready"]

        await real.patch(ref, {"spec": {"size": None}})
        copy = await real.seen(copy.ref, lambda found: found["spec"] == {"node": "n1", "tier": "basic"})
        assert (copy.labels["shard"], copy.finalizers) == ("3", ("operator.example.com/cleanup",))
        assert await real.settle() == await real.settle()

        await real.delete(ref)
        await real.seen(copy.ref, lambda found: found.deleting)
        await real.patch(copy.ref, {"status": {"phase": "Draining"}}, subresource="status")
        held = await real.seen(ref, lambda found: found["status"]["phase"] == "Draining")
        assert FINALIZER in held.finalizers
        await real.patch(copy.ref, {"metadata": {"finalizers": None}})
        await real.seen(ref, lambda found: found.finalizers == ("tenant.example.com/backup",))
    assert (await real.get(copy.ref), await real.get(twin.ref)) == (None, twin)


async def test_a_new_copy_takes_the_old_status_away_and_long_names_fit(real):
    ref = Ref("staging", "", "n" * 253)
    await real.publish(version(shown=STATUS), scope="Cluster")
    async with real.syncing():
        copy = await real.synced(ref)
        await real.patch(copy.ref, {"status": {"phase": "Up"}}, subresource="status")
        await real.seen(ref, lambda found: found.get("status"))
        await real.delete(copy.ref)
        await real.seen(ref, lambda found: not found.get("status"))


async def test_a_rejection_shows_as_an_event_until_the_object_is_mended(real, namespace):
    ref = Ref("dev", namespace, "w")
    await real.publish()
    async with real.syncing():
        await real.synced(ref._replace(name="first"))
    # While the sync is down, the tenant takes what the super cluster no longer does.
    await real.create(ref, spec={"size": 11})
    bounded = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 10}}}
    await real.patch(real.crd_ref("prod"), {"spec": {"versions": [version(spec=bounded)]}}, CRDS)
    async with real.syncing(patrol=0.05) as sync:
        event = await real.event(ref, "Rejected")
        assert (event["type"], event["involvedObject"]["uid"]) == ("Warning", (await real.get(ref)).uid)
        assert "less than or equal to 10" in event["message"]
        await real.patch(ref, {"spec": {"size": 10}})
        await real.seen(real.copy(ref))
        await eventually(lambda: not sync.figures().refused["dev"])
        assert sync.writes["dev", "warn about"] == 1


async def test_versions_come_and_go_under_stored_objects(real, namespace):
    ref, original, installed = Ref("dev", namespace, "w"), real.crd_ref("prod"), real.crd_ref("dev")
    await real.publish()
    async with real.syncing():
        await real.synced(ref, spec={"size": 1})
        await real.patch(original, {"spec": {"versions": [version(storage=False), version("v2")]}}, CRDS)
        await real.seen(installed, lambda found: found["status"]["storedVersions"] == ["v1", "v2"], CRDS)
        await real.patch(real.copy(ref), {"spec": {"migrated": True}})
        await real.patch(original, {"status": {"storedVersions": ["v2"]}}, CRDS, subresource="status")
        await real.patch(original, {"spec": {"versions": [version("v2")]}}, CRDS)
        await real.seen(installed, lambda found: not found["spec"]["versions"][-1]["served"], CRDS)
        real.resource = real.resource.replace(".", ".v2.", 1)
        await real.patch(ref, {"spec": {"size": 2}})
        await real.seen(real.copy(ref), lambda found: found["spec"] == {"size": 2, "migrated": True})
        real.resource = original.name


async def test_a_crd_behind_a_webhook_is_published_beside_a_tenants_own_and_withdrawn(real):
    own = await real.fleet.cluster("dev").create(CRDS, crd(real.resource, public=False))
    conversion = webhook(url="https://127.0.0.1:1/convert")
    await real.publish(version("v1", storage=False), version("v2"), conversion=conversion)
    async with real.syncing(resources=()):
        spec = (await real.seen(real.crd_ref("staging"), resource=CRDS))["spec"]
        assert ([each["name"] for each in spec["versions"]], spec["conversion"]) == (
            ["v2"],
            {"strategy": "None"},
        )
        await real.event(own.ref, "Conflict")
        await real.patch(real.crd_ref("prod"), {"metadata": {"labels": {PUBLIC: None}}}, CRDS)
        await real.gone(real.crd_ref("staging"), CRDS)
    kept = await real.get(own.ref, CRDS)
    assert (kept.uid, kept.generation, kept.labels) == (own.uid, 1, {})


@asynccontextmanager
async def command(kubeconfig, name, *arguments):
    argv = ["-m", "kubebraid", name, f"--kubeconfig={kubeconfig}", *arguments]
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, *argv, stdout=pipe, stderr=pipe)
    try:
        async with asyncio.timeout(3 * PATIENCE):
            yield child
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
        return answer.read().decode()


async def test_the_commands_sync_a_tenant_release_it_and_take_it_back(real, kubeconfig, namespace):
    ref = Ref("staging", namespace, "w")
    await real.publish()
    options = f"--super prod --tenant stag* --leader-elect --lease-namespace {namespace} --health-listen :0"
    async with command(kubeconfig, "sync", *options.split()) as sync:
        url = re.search(r"http://\S+", (await sync.stderr.readline()).decode())[0]
        copy = await real.synced(ref, spec={"size": 1})
        assert await real.get(Ref("prod", namespace, "kubebraid-sync"), "leases")
        assert await asyncio.to_thread(fetch, f"{url}/readyz") == "ok"
        metrics = (await asyncio.to_thread(fetch, f"{url}/metrics")).splitlines()
        assert 'kubebraid_sync_objects{tenant="staging"} 1.0' in metrics
        assert 'kubebraid_sync_writes_total{cluster="prod",verb="create"} 2.0' in metrics

        async with command(kubeconfig, "release", "staging", "--super=prod") as releasing:
            out, err = await releasing.communicate()
        assert (releasing.returncode, err) == (0, b"")
        assert b"objects freed of the finalizer: 1" in out
        assert (await real.patch(ref, {"spec": {"size": 2}})).finalizers == ()
        assert await real.get(copy.ref) == copy

        resumed = {"metadata": {"annotations": {RELEASED: None}}}
        await real.patch(Ref("staging", "", "kube-system"), resumed, "namespaces")
        assert (await real.seen(copy.ref, lambda found: found["spec"] == {"size": 2})).uid == copy.uid
        sync.send_signal(signal.SIGTERM)
        _, err = await sync.communicate()
    assert (sync.returncode, b"Traceback" in err) == (0, False)
    assert await real.get(real.crd_ref("dev"), CRDS) is None


async def test_built_in_kinds_sync_when_read_through_a_hub(real, kubeconfig, namespace, tmp_path):
    ref, options = Ref("dev", namespace, "m"), ["--super=prod", "--tenant=dev", "--resource=configmaps"]
    config = tmp_path / "config"
    config.write_text(f"resources: [ns, crd, {{name: cm, labelSelector: test={namespace}}}]")
    real.resource = "configmaps"
    with Hub(tmp_path / "hub", kubeconfig, "--config", config) as hub:
        async with command(hub.wait_synced().kubeconfig, "sync", *options) as refused:
            assert b"--direct" in (await refused.communicate())[1]
        async with command(hub.kubeconfig, "sync", f"--direct={kubeconfig}", *options):
            copy = await real.synced(ref, data={"a": "1"}, metadata={"labels": {"test": namespace}})
            await real.patch(ref, {"data": {"a": "2"}})
            await real.seen(copy.ref, lambda found: found["data"] == {"a": "2"})
            await real.delete(ref)
            await real.gone(ref)
    assert await real.get(copy.ref) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sync --super nowhere --tenant dev", "no cluster 'nowhere'"),
        ("sync --super prod --tenant dev --dry-run --resource pods", "need a custom syncer"),
        ("release prod --super prod", "prod is the super cluster"),
    ],
)
async def test_a_bad_command_ends_with_one_line(kubeconfig, arguments, message):
    async with command(kubeconfig, *arguments.split()) as child:
        _, err = await child.communicate()
    [line] = err.decode().splitlines()
    assert child.returncode == 1
    assert message in line

import asyncio
import inspect
from contextlib import asynccontextmanager

from kubebraid import NotFound, Ref, UnknownResource
from kubebraid.controllers.sync import Sync
from kubebraid.controllers.sync.marks import CRDS, PUBLIC, super_ref

# Seconds after which a test that waits for something fails, and for which it watches nothing happen.
PATIENCE, QUIET = 20, 0.15

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def version(name="v1", *, storage=True, status=True, spec=ANYTHING, shown=ANYTHING):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": shown}}}
    subresources = {"subresources": {"status": {}}} if status else {}
    return {"name": name, "served": True, "storage": storage, "schema": schema, **subresources}


def crd(name, *versions, scope="Namespaced", public=True, **spec):
    plural, _, group = name.partition(".")
    names = {"plural": plural, "kind": plural[:-1].title()}
    return {
        "metadata": {"name": name, "labels": {PUBLIC: "true"} if public else {}},
        "spec": {"group": group, "scope": scope, "names": names, "versions": versions or [version()], **spec},
    }


def webhook(**client_config):
    return {
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config},
    }


async def eventually(probe):
    async with asyncio.timeout(PATIENCE):
        while True:
            result = probe()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


class World:
    """A super cluster and its tenants, fake or real, with one resource that most calls are about."""

    def __init__(self, fleet, super_cluster, resource):
        self.fleet, self.super, self.resource = fleet, super_cluster, resource
        self.sync = None

    @asynccontextmanager
    async def syncing(self, **options):
        self.sync = Sync(self.fleet, self.super, **options)
        running = asyncio.create_task(self.sync.run())
        try:
            yield self.sync
        finally:
            self.sync.stop()
            await running

    def crd_ref(self, cluster):
        return Ref(cluster, "", self.resource)

    def copy(self, source):
        return super_ref(self.super, source)

    async def publish(self, *versions, **options):
        await self.fleet.cluster(self.super).create(CRDS, crd(self.resource, *versions, **options))

    async def get(self, ref, resource=None):
        try:
            return await self.fleet.cluster(ref.cluster).get(resource or self.resource, ref, live=True)
        except (NotFound, UnknownResource):
            return None

    async def create(self, ref, resource=None, metadata=(), **content):
        """Waits for the resource to be served."""
        body = {"metadata": {"name": ref.name, "namespace": ref.namespace, **dict(metadata)}, **content}

        async def attempt():
            try:
                return await self.fleet.cluster(ref.cluster).create(resource or self.resource, body)
            except UnknownResource:
                return None

        return await eventually(attempt)

    async def patch(self, ref, patch, resource=None, **options):
        return await self.fleet.cluster(ref.cluster).patch(resource or self.resource, ref, patch, **options)

    async def delete(self, ref, resource=None):
        await self.fleet.cluster(ref.cluster).delete(resource or self.resource, ref)

    async def seen(self, ref, condition=lambda _: True, resource=None):
        async def probe():
            found = await self.get(ref, resource)
            return found if found and condition(found) else None

        return await eventually(probe)

    async def gone(self, ref, resource=None):
        async def probe():
            return not await self.get(ref, resource)

        await eventually(probe)

    async def synced(self, ref, resource=None, **fields):
        """Create a tenant's object, and return its copy."""
        await self.create(ref, resource, **fields)
        return await self.seen(self.copy(ref), resource=resource)

    async def event(self, about, reason):
        async def probe():
            events = await self.fleet.cluster(about.cluster).list("events.v1.", namespace=about.namespace)
            return [e for e in events if (e["involvedObject"]["name"], e["reason"]) == (about.name, reason)]

        return (await eventually(probe))[0]

    async def settle(self):
        """Wait until writes have stopped, and return how many there were."""
        async with asyncio.timeout(PATIENCE):
            before = None
            while before != (before := self.sync.writes.total()):  # noqa: ASYNC110
                await asyncio.sleep(QUIET)
        return before

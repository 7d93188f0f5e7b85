"""Keeping each tenant's copies of the public CRDs."""

from collections.abc import Iterator
from typing import Any

from kubebraid import BadRequest, Controller, Forbidden, Informer, Invalid, Object, Ref
from kubebraid.controllers.sync import definitions
from kubebraid.controllers.sync.marks import CRDS, PUBLISHED_BY, TENANT, Json, is_public, origin_of
from kubebraid.controllers.sync.memory import Outcomes, Problems
from kubebraid.controllers.sync.policy import Policy
from kubebraid.controllers.sync.sides import Side
from kubebraid.controllers.sync.syncer import Refused
from kubebraid.controllers.sync.tenants import Tenants
from kubebraid.kube.patches import same
from kubebraid.kube.resources import spelling_of

# Between looks at the cached objects of a CRD that waits to be empty, in seconds.
DRAIN_POLL = 0.5
# Between live lists, when those find what the cache does not.
RECHECK = 10.0

# An API server wants this on CRDs in Kubernetes' own groups.
_APPROVAL = "api-approved.kubernetes.io"


class Publisher:
    """Changes only the CRDs that it installed, and deletes one only when a live list finds it empty."""

    def __init__(
        self, tenants: Tenants, below: Side, originals: Informer[Any], policy: Policy, patrol: float
    ) -> None:
        self.installed: Informer[Any] = tenants.fleet.informer(
            CRDS, labels=f"{PUBLISHED_BY}={tenants.super_uid}"
        )
        self.problems = Problems()
        self.controller = Controller(self.installed, self._reconcile, resync=patrol)
        self.controller.watches(originals, self._in_each_tenant)
        self._tenants = tenants
        self._super = below
        self._originals = originals
        self._policy = policy
        self._outcomes = Outcomes()
        self._draining: dict[Ref, Informer[Any]] = {}

    def original(self, name: str) -> Object[Any] | None:
        return self._originals.get(Ref(self._super.name, "", name))

    def patrol(self, tenant: str) -> None:
        for crd in [*filter(is_public, self._originals.list()), *self.installed.list(cluster=tenant)]:
            self.controller.queue.add(Ref(tenant, "", crd.name))

    def close(self) -> None:
        for informer in self.installed, *self._draining.values():
            informer.close()

    def _in_each_tenant(self, original: Object[Any]) -> Iterator[Ref]:
        for tenant in self._tenants.fleet.clusters:
            if is_public(original) or self.installed.get(Ref(tenant, "", original.name)):
                yield Ref(tenant, "", original.name)

    async def _reconcile(self, ref: Ref) -> float | None:
        delay = await self._publish(ref) if self._tenants.uid(ref.cluster) else None
        if delay is None:
            self.problems.forget(ref)
            if objects := self._draining.pop(ref, None):
                objects.close()
        return delay

    async def _publish(self, ref: Ref) -> float | None:
        tenant, original = self._tenants.side(ref.cluster), self.original(ref.name)
        installed = self.installed.get(ref)
        if not (original and is_public(original)):
            return await self._retire(tenant, installed) if installed else None
        if not definitions.is_established(original):
            return None
        installed = installed or await tenant.get(CRDS, ref)
        try:
            if not installed:
                return await self._install(tenant, original)
            if installed.labels.get(PUBLISHED_BY) != self._tenants.super_uid:
                raise Refused("the tenant has its own CRD of this name, which is left alone", "Conflict")
            return await self._update(tenant, installed, definitions.published(original))
        except (Refused, BadRequest, Forbidden, Invalid) as error:
            reason = error.reason if isinstance(error, Refused) else "Rejected"
            if installed:
                return await self.problems.report(tenant, ref, installed, reason, str(error))
            return await self.problems.report(self._super, ref, original, reason, f"{tenant.name}: {error}")

    async def _install(self, tenant: Side, original: Object[Any]) -> float | None:
        metadata = {
            "name": original.name,
            "labels": {PUBLISHED_BY: self._tenants.super_uid},
            "annotations": {key: value for key, value in original.annotations.items() if key == _APPROVAL},
        }
        await tenant.create(CRDS, {"metadata": metadata, "spec": definitions.published(original)})
        return None

    async def _update(self, tenant: Side, installed: Object[Any], wanted: Json) -> float | None:
        if (spec := definitions.upgraded(installed, wanted)) is None:
            message = "the super cluster's CRD has changed in a way that needs this one to be empty first"
            await self.problems.report(tenant, installed.ref, installed, "Outdated", message)
            return await self._retire(tenant, installed)
        current = installed["spec"]
        settled = same(spec, current) or self._outcomes.known(installed.ref, spec, current)
        if not (settled or installed.deleting) and (
            updated := await tenant.replace(installed, {"spec": spec})
        ):
            self._outcomes.note(installed.ref, spec, updated["spec"])
        for condition in installed.get("status", {}).get("conditions") or ():
            if (condition["type"], condition["status"]) == ("NamesAccepted", "False"):
                raise Refused(
                    f"another of the tenant's CRDs is in the way: {condition['message']}", "Conflict"
                )
        return None

    async def _retire(self, tenant: Side, installed: Object[Any]) -> float | None:
        if installed.deleting:
            return None
        ref, resource = installed.ref, definitions.resource_of(installed["spec"])
        if resource and definitions.is_established(installed):
            if ref not in self._draining:
                self._draining[ref] = self._tenants.fleet.informer(
                    spelling_of(resource), clusters=tenant.name, metadata_only=True
                )
            if await self._draining[ref].synced() or len(self._draining[ref]):
                return DRAIN_POLL
        original = await self._super.get(CRDS, Ref(self._super.name, "", ref.name))
        if (
            original
            and is_public(original)
            and definitions.upgraded(installed, definitions.published(original))
        ):
            return DRAIN_POLL
        if await self._has_copies(installed, original) or not await delete_if_empty(tenant, installed):
            return RECHECK
        self._outcomes.forget(ref)
        return None

    async def _has_copies(self, installed: Object[Any], original: Object[Any] | None) -> bool:
        """Without its CRD, a tenant could no longer confirm that they are orphans."""
        kind = definitions.kind_of(installed, original)
        if not (kind and kind.below and self._policy.selects(kind.below)):
            return False
        copies = await self._super.list(spelling_of(kind.below), labels=f"{TENANT}={installed.cluster}")
        uid = self._tenants.uid(installed.cluster)
        return any(origin and origin.cluster_uid == uid for origin in map(origin_of, copies))


async def delete_if_empty(tenant: Side, crd: Object[Any]) -> bool:
    """One that serves no version may hold objects that cannot be listed, so it stays."""
    resource = definitions.resource_of(crd["spec"])
    if definitions.is_established(crd) and (not resource or await tenant.list(spelling_of(resource))):
        return False
    await tenant.delete(crd)
    return True

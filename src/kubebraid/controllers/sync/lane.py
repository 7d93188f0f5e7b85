"""Syncing one tenant's objects of one kind."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from kubebraid import AlreadyExists, ApiError, Controller, Informer, Object, Ref, UnknownResource, Unreachable
from kubebraid.controllers.sync import fields
from kubebraid.controllers.sync.copies import Copies, give_way
from kubebraid.controllers.sync.definitions import Kind, resource_of
from kubebraid.controllers.sync.marks import CRDS, FIELDS, FINALIZER, Json, Origin, origin_of
from kubebraid.controllers.sync.memory import ECHO_PATIENCE, Echoes, Outcomes, Problems
from kubebraid.controllers.sync.policy import Policy, vetted
from kubebraid.controllers.sync.sides import Side, log
from kubebraid.controllers.sync.syncer import Link, Refused
from kubebraid.controllers.sync.tenants import Namespaces, Tenants, is_orphan
from kubebraid.kube.patches import same
from kubebraid.kube.resources import spelling_of

# Reconciles at a time. Each lane has its own, so one tenant's flood or silence takes none from another.
WORKERS = 4
# Between looks at whether a cluster that was out of contact is back, in seconds. A look sends nothing.
CONTACT_POLL = 0.1
# Between live reads of a copy that finalizers hold, in case its end escapes the watch.
DELETION_POLL = 30.0

# Malformed, forbidden, too large, invalid: the object is the problem, not the moment.
_REJECTIONS = (400, 403, 413, 422)


@dataclass(frozen=True)
class Setting:
    """What all lanes share."""

    super: Side
    tenants: Tenants
    namespaces: Namespaces
    policy: Policy


class Lane:
    """A source is held by a finalizer before it has a copy, and until a live read finds that copy gone.

    Only a copy whose marks name this cluster and this source is read or changed. One is deleted only after
    live reads of both.
    """

    def __init__(self, setting: Setting, tenant: str, uid: str, kind: Kind, copies: Copies | None) -> None:
        self._setting, self._uid, self._kind, self._copies = setting, uid, kind, copies
        self._tenant, self._super = setting.tenants.side(tenant), setting.super
        self._link = Link(self._tenant, self._super, copies.owned if copies else {})
        self._syncer = setting.policy.syncer(kind.below or kind.above)
        self.sources: Informer[Any] = setting.tenants.fleet.informer(spelling_of(kind.above), clusters=tenant)
        self.problems = Problems()
        self.controller = Controller(self.sources, self._reconcile, workers=WORKERS, per_cluster=WORKERS)
        self._informers = [self.sources, *(copies.informers if copies else ())]
        self._source_echoes = Echoes(self.sources)
        self._copy_echoes = Echoes(copies.informer if copies else self.sources)
        self._sent_down, self._sent_up = Outcomes(), Outcomes()

    async def patrol(self, every: float) -> None:
        """Look at each source and each copy, now and again, until cancelled."""
        while True:
            await in_contact(self._informers)
            copied = self._copies.sources(self._tenant.name) if self._copies else ()
            for number, ref in enumerate(chain(copied, (each.ref for each in self.sources.list()))):
                self.controller.queue.add(ref)
                await give_way(number)
            try:
                await self._syncer.patrol(self._link)
            except (ApiError, UnknownResource, Unreachable) as error:
                log.warning("cannot patrol %s in %s: %s", self._kind.above.name, self._tenant.name, error)
            except Exception:
                log.exception("cannot patrol %s in %s", self._kind.above.name, self._tenant.name)
            await asyncio.sleep(every)

    async def _reconcile(self, ref: Ref) -> float | None:
        # A tenant can define the resource anew in the other scope, whose names would not be mapped.
        if bool(ref.namespace) != self._kind.above.namespaced:
            return None
        await in_contact(self._informers)
        target = self._link.super_ref(ref)
        if self._source_echoes.pending(ref) | self._copy_echoes.pending(target):
            return ECHO_PATIENCE
        source = self.sources.get(ref)
        copy = self._copies.informer.get(target) if self._copies else None
        try:
            delay = await self._sync(ref, source, copy)
        except Refused as refusal:
            if source:
                return await self.problems.report(self._tenant, ref, source, refusal.reason, str(refusal))
            raise
        self.problems.forget(ref)
        if not source:
            self._sent_down.forget(ref)
            self._sent_up.forget(ref)
        return delay

    def _origin(self, copy: Object[Any] | None) -> Origin | None:
        origin = origin_of(copy) if copy else None
        return origin if origin and origin.cluster_uid == self._uid else None

    async def _sync(self, ref: Ref, source: Object[Any] | None, copy: Object[Any] | None) -> float | None:
        origin = self._origin(copy)
        if not source or source.deleting or (origin and origin.uid != source.uid):
            held = source is not None and FINALIZER in source.finalizers
            return await self._take_down(ref) if origin or held else None
        try:
            copy = await self._down(source, copy if origin else None)
        except Refused:
            if copy and origin:
                await self._up(source, copy, current=False)
            raise
        if copy:
            await self._up(source, copy, current=True)
        return None

    async def _down(self, source: Object[Any], copy: Object[Any] | None) -> Object[Any] | None:
        """Returns the copy if nothing had to be written. After a write, its echo brings the next turn."""
        draft = self._setting.policy.draft(source)
        if draft is not None and not self._kind.open:
            raise Refused("the super cluster no longer offers this kind in this version", "Withdrawn")
        if draft is None or (draft := await self._syncer.down(self._link, source, draft)) is None:
            if copy:
                await self._up(source, copy, current=False)
            return None
        wanted = vetted(self._kind.above, draft)
        outline = fields.outline(wanted)
        origin = Origin(source.ref, source.uid, self._uid)
        wanted["metadata"] = origin.mark(self._kind.above.name, wanted["metadata"])
        wanted["metadata"]["annotations"][FIELDS] = outline

        if unheld := FINALIZER not in source.finalizers:
            self._source_echoes.expect(source, await self._tenant.hold(source))
        try:
            written = await (self._update(source, copy, wanted) if copy else self._create(origin, wanted))
        except ApiError as error:
            if not _is_rejection(error):
                raise
            raise Refused(f"the super cluster rejected it: {error}", "Rejected") from error
        return None if unheld or written else copy

    async def _create(self, origin: Origin, wanted: Json) -> bool:
        ref, resource = origin.ref, spelling_of(self._kind.above)
        target = self._link.super_ref(ref)
        if ref.namespace:
            await self._setting.namespaces.ensure(self._tenant, self._uid, ref.namespace)
        place = {"name": target.name, "namespace": target.namespace}
        try:
            created = await self._super.create(resource, wanted | {"metadata": wanted["metadata"] | place})
            self._copy_echoes.expect(None, created)
        except AlreadyExists:
            # The watch is behind, or misses the copy because it has lost its label.
            if not (found := await self._super.get(resource, target)):
                raise
            if not (marks := self._origin(found)):
                raise Refused("its name is taken in the super cluster", "Conflict") from None
            if marks != origin:
                await self._take_down(ref)
                raise
            if patch := _difference(wanted, found):
                await self._super.patch(found, patch)
        return True

    async def _update(self, source: Object[Any], copy: Object[Any], wanted: Json) -> bool:
        patch = _difference(wanted, copy)
        if not patch or self._sent_down.known(source.ref, patch, copy.copy()):
            return False
        if copy.deleting:
            raise Refused("its copy is being deleted in the super cluster, and will be made anew")
        updated = await self._super.patch(copy, patch)
        self._copy_echoes.expect(copy, updated)
        if updated and (remainder := _difference(wanted, updated)):
            self._sent_down.note(source.ref, remainder, updated.copy())
        return updated is not None and updated.resource_version != copy.resource_version

    async def _up(self, source: Object[Any], copy: Object[Any], *, current: bool) -> None:
        """`current` says whether the copy has the source's latest content."""
        if copy.resource.version != source.resource.version or self._source_echoes.pending(source.ref):
            return
        if (status := await self._syncer.up(self._link, source, copy)) is None:
            return
        # Without the subresource, writing a status would itself start a new generation.
        if separate := "status" in self._kind.above.subresources:
            status = fields.in_generations_of(status, source.generation - copy.generation - (not current))
        shown = source.get("status") or {}
        if same(status, shown) or self._sent_up.known(source.ref, status, shown):
            return
        updated = await self._tenant.set_status(source, status, "status" if separate else "")
        self._source_echoes.expect(source, updated)
        if updated and not same(status, shown := updated.get("status") or {}):
            self._sent_up.note(source.ref, status, shown)

    async def _take_down(self, ref: Ref) -> float | None:
        """Delete the copy of a source that is going or gone, then let the source go. No cache decides."""
        resource = spelling_of(self._kind.above)
        source, copy = await self._tenant.get(resource, ref), await self._live_copy(ref)
        if copy and (origin := self._origin(copy)):
            if source and source.uid == origin.uid:
                if not source.deleting:
                    return ECHO_PATIENCE
            elif not copy.deleting and not await is_orphan(self._tenant, resource, origin):
                return ECHO_PATIENCE
            if not copy.deleting:
                await self._delete(copy, source)
            elif source and source.uid == origin.uid:
                await self._up(source, copy, current=True)
            return DELETION_POLL
        if source and source.deleting and FINALIZER in source.finalizers:
            await self._tenant.let_go(source)
        return None

    async def _delete(self, copy: Object[Any], source: Object[Any] | None) -> None:
        try:
            await self._super.delete(copy)
        except ApiError as error:
            if not source or not _is_rejection(error):
                raise
            raise Refused(f"the super cluster did not delete its copy: {error}", "Rejected") from error

    async def _live_copy(self, ref: Ref) -> Object[Any] | None:
        below = self._kind.below
        if not below:
            crd = await self._super.get(CRDS, Ref(self._super.name, "", self._kind.above.name))
            if not crd or (crd["spec"]["scope"] == "Namespaced") != bool(ref.namespace):
                return None
            if not (below := resource_of(crd["spec"])):
                raise UnknownResource(f"{self._super.name} serves no version of {crd.name}")
        return await self._super.get(spelling_of(below), self._link.super_ref(ref))


async def in_contact(informers: Sequence[Informer[Any]]) -> None:
    """Wait until each has listed its cluster and still hears from it."""
    while any(each.closed or each.gaps for each in informers):  # noqa: ASYNC110
        await asyncio.sleep(CONTACT_POLL)


def _is_rejection(error: ApiError) -> bool:
    # An admission webhook picks any code that it likes.
    return error.code in _REJECTIONS or error.message.startswith("admission webhook ")


def _difference(wanted: Json, copy: Object[Any]) -> Json:
    return fields.difference(wanted, copy.value, copy.annotations.get(FIELDS, ""))

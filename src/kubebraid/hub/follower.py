"""Applying one list-watch loop to a journal."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import msgspec

from kubebraid.client.api import Api
from kubebraid.client.errors import Unreachable, one_line
from kubebraid.client.listwatch import (
    Changes,
    Deleted,
    Failed,
    Listed,
    ListWatch,
    Page,
    Relisting,
    Source,
    Step,
    Watching,
)
from kubebraid.hub.audit import has_drifted
from kubebraid.hub.config import Rule
from kubebraid.hub.cursors import Cursor, cursor_note, remove
from kubebraid.hub.documents import RECEIVED, Absence, Intake, Observation, Received, version_of
from kubebraid.hub.journal import DEFINITION_NOTE, Definition, Journal
from kubebraid.hub.writer import Writer
from kubebraid.kube.fleet import Removal
from kubebraid.kube.status import ApiError

log = logging.getLogger(__name__)

# A copy is compared with its member's metadata about this often, and also after each outage.
AUDIT_SECONDS = 3600.0
# The hub's own restart is such an outage, but would have every copy compared at once, so they spread out.
RESTART_AUDIT_SECONDS = (15.0, 180.0)
_DEFINITION_TIMEOUT = 5.0
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@dataclass(frozen=True)
class Target:
    """Where one member's objects of one resource go."""

    cluster: str
    journal: Journal
    rule: Rule
    writer: Writer
    slots: asyncio.Semaphore
    changed: Callable[[], None]  # called when a follower's state may read differently


class _Spec(msgspec.Struct):
    versions: list[Definition]


class _CRD(msgspec.Struct):
    spec: _Spec


async def _nothing() -> None:
    pass


class Follower:
    """Keeps a journal's copy of one namespace, or of all, equal to the member's. It may be run again."""

    def __init__(self, target: Target, namespace: str) -> None:
        self._target = target
        self._journal, self._writer, rule = target.journal, target.writer, target.rule
        self._source = Source(
            target.journal.resource, namespace, rule.label_selector, rule.field_selector, rule.metadata_only
        )
        self._intake = Intake(target.journal.resource, rule, target.cluster)
        self._prefix = f"{target.cluster}/{namespace}/" if namespace else f"{target.cluster}/"
        self._note = cursor_note(target.cluster, namespace)
        # Under a selector, a member reports an object that stops matching as deleted.
        self._removal = Removal.UNMIRRORED if rule.filtered else None
        self._unseen: dict[str, int] | None = None  # during a list: the keys it has yet to confirm
        self._suspect = asyncio.Event()
        self._interrupted = False

        restrictions = msgspec.json.encode(
            msgspec.structs.replace(rule, name=target.journal.resource.plural, namespaces=())
        ).decode()
        stored = msgspec.json.decode(target.journal.notes.get(self._note, b"[]"), type=Cursor)
        self._cursor = stored if stored.rule == restrictions else Cursor(restrictions)

        self._audit_in = random.uniform(*RESTART_AUDIT_SECONDS) if self._cursor.version else 0.0
        self.synced = self._cursor.synced  # a whole list is committed
        self.error: ApiError | Unreachable | None = None
        self.heard_at = -math.inf
        self.lost_at = -math.inf  # infinite while the watch is open
        self.listed = 0
        self.before_list: Callable[[], Awaitable[None]] = _nothing
        self.after_failure: Callable[[], None] = lambda: None

    def lose(self, when: float) -> None:
        self.lost_at = min(self.lost_at, when)
        self._interrupted = True

    def fail(self, error: ApiError | Unreachable) -> None:
        self.lose(time.monotonic())
        self.error = error
        self._target.changed()

    async def run(self, api: Api) -> None:
        resumable = self._cursor.server == api.context.server
        while True:
            async with asyncio.TaskGroup() as group:
                following = group.create_task(self._follow(api, self._cursor.version if resumable else ""))
                await self._until_drift(api)
                following.cancel()
            log.warning(
                "%s in %s differs from its mirror: listing again", self._journal.name, self._target.cluster
            )
            resumable = False

    async def _until_drift(self, api: Api) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._audit_in or AUDIT_SECONDS * random.uniform(0.5, 1.5)):
                    await self._suspect.wait()
            self._audit_in = 0.0
            self._suspect.clear()
            if self.lost_at == math.inf and await has_drifted(
                api, self._source, self._journal, self._prefix, self._target.slots
            ):
                return

    async def _follow(self, api: Api, version: str) -> None:
        loop = ListWatch(api, self._source, RECEIVED, version_of, self._target.slots)
        async with aclosing(loop.follow(version)) as steps:
            async for step in steps:
                await self._apply(api, step)
                await self._writer.room()

    async def _apply(self, api: Api, step: Step[Received]) -> None:
        match step:
            case Changes(events, version):
                self._submit(self._read((e.object, type(e) is Deleted) for e in events), version)
            case Relisting():
                self.lost_at = min(self.lost_at, time.monotonic())
                self._unseen, self._interrupted, self.listed = None, False, 0
            case Page(items):
                unseen = await self._unconfirmed()
                found = self._read((item, False) for item in items)
                for fact in found if unseen else ():
                    unseen.pop(fact.key, None)
                self.listed += len(found)
                self._submit(found, "")
            case Listed(version):
                await self._finish_list(api, version)
            case Watching(routine):
                self.error, self.lost_at, self.heard_at = None, math.inf, time.monotonic()
                if self._interrupted:
                    self._suspect.set()
                if not routine:  # a change to a CRD ends its watches
                    await self._read_definition(api)
                    self._target.changed()
                self._interrupted = False
            case Failed(error):
                self.fail(error)
                self.after_failure()

    async def _unconfirmed(self) -> dict[str, int]:
        if self._unseen is None:
            self.error = None
            await self.before_list()
            await self._writer.flush()
            self._unseen = {
                k: n async for sizes in self._journal.sizes(self._prefix) for k, n in sizes.items()
            }
        return self._unseen

    async def _finish_list(self, api: Api, version: str) -> None:
        gone = await self._unconfirmed()
        same_server = self._cursor.server == api.context.server
        self._submit([], "")  # a sweep that is cut short must be followed by a list, not by older events
        await remove(self._journal, self._writer, gone, self._removal if same_server else Removal.UNMIRRORED)
        await self._read_definition(api)
        self._unseen, self._cursor.server, self._cursor.synced = None, api.context.server, True
        self._submit([], version)
        await self._writer.flush()
        self.synced, self.lost_at = True, time.monotonic()
        self._target.changed()

    def _submit(self, facts: list[Observation | Absence], version: str) -> None:
        self._cursor.version = version
        self.heard_at = time.monotonic()
        self._writer.submit(self._journal, facts, {self._note: msgspec.json.encode(self._cursor)})

    def _read(self, items: Iterable[tuple[Received, bool]]) -> list[Observation | Absence]:
        intake = self._intake
        facts: list[Observation | Absence] = []
        for item, deleted in items:
            try:
                facts.append(Absence(intake.key_of(item), self._removal) if deleted else intake.observe(item))
            except (ValueError, RecursionError) as error:
                where = f"{self._journal.name} in {self._target.cluster}"
                log.warning("skipped a malformed object of %s: %s", where, one_line(str(error)))
        return facts

    async def _read_definition(self, api: Api) -> None:
        resource = self._journal.resource
        if resource.built_in:
            return
        try:
            reply = await api.request("GET", f"{_CRDS}/{resource.name}", timeout=_DEFINITION_TIMEOUT)
            versions = msgspec.json.decode(reply.body, type=_CRD).spec.versions
        except (ApiError, Unreachable, msgspec.DecodeError):  # tables do with the last known columns, or none
            return
        if ours := next((version for version in versions if version.name == resource.version), None):
            note = DEFINITION_NOTE + self._target.cluster
            self._writer.submit(self._journal, notes={note: msgspec.json.encode(ours)})

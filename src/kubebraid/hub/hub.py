"""The hub: its members, its journals, and the loops that keep them right."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Self

import msgspec

from kubebraid.hub.catalog import Catalog
from kubebraid.hub.compaction import compact
from kubebraid.hub.config import Policy, parse_retention, parse_size
from kubebraid.hub.config_file import ConfigError
from kubebraid.hub.coverage import Coverage, in_grace
from kubebraid.hub.documents import Absence
from kubebraid.hub.feed import FENCE
from kubebraid.hub.journal import Journal
from kubebraid.hub.member import Member, Record
from kubebraid.hub.naming import Candidate, NameClash, assign_names
from kubebraid.hub.report import Reporter, member_key
from kubebraid.hub.sources import Reading, Sources
from kubebraid.hub.writer import Writer
from kubebraid.kube.status import Conflict, NotFound
from kubebraid.store.contract import Store, StoreError

log = logging.getLogger(__name__)

# How long a member that left the kubeconfig stays, in case that was a mistake.
DEPARTURE_SECONDS = 3600.0
# How long an answer waits for first syncs that are under way.
SYNC_WAIT = 5.0
POLL_SECONDS = 1.0
COMPACT_SECONDS = 30.0
_SETTLE_SECONDS = 0.025
_REPORT_SECONDS = 0.1
_MEMBER_NOTE = "member/"


class Hub:
    """Mirrors what `sources` name into `store`, inside `running()`."""

    def __init__(self, store: Store, sources: Sources) -> None:
        self.id = uuid.uuid4().hex
        self.members: dict[str, Member] = {}
        self.labels: dict[str, dict[str, str]] = {}  # of each member
        self.writer = Writer(store)
        self.catalog = Catalog(store, self.writer)
        self._store = store
        self._sources = sources
        self._reading: Reading
        self._configured: set[str] = set()  # the members that it names
        self._roster: Journal
        self._reporters: dict[Member, Reporter] = {}
        self._unreported: set[Member] = set()
        self._arranged: set[Member] = set()
        self._rearrange = asyncio.Event()
        self._changing = asyncio.Lock()  # held to change the members or the catalog
        self._complaint = ""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """What was stored is served from the start. Raises ConfigError if there is nothing to serve."""
        self._roster = await self.catalog.load()
        for key, note in self._roster.notes.items():
            if key.startswith(_MEMBER_NOTE):
                self._admit(msgspec.json.decode(note, type=Record))
        reading = self._sources.read()
        if reading.problem and not self.members:
            raise ConfigError(reading.problem)
        named = self._name(reading)
        async with asyncio.TaskGroup() as group:
            writing = group.create_task(self.writer.run())
            loops: list[asyncio.Task[None]] = []
            try:
                await self._apply(reading, named)
                await self._arrange()
                self._report()
                with suppress(TimeoutError):  # a store that is full can still be read
                    await asyncio.wait_for(self.writer.flush(), POLL_SECONDS)
                steps = self._read_sources, self._arrange_when_asked, self._report_soon, self._compact
                loops += [group.create_task(self._repeat(step)) for step in steps]
                yield self
            finally:
                for task in loops:
                    task.cancel()
                await asyncio.gather(*(member.use([]) for member in self.members.values()))
                writing.cancel()  # what it has not committed, the cursors do not cover

    @property
    def policy(self) -> Policy:
        return self._reading.policy

    def is_whole(self, journal: Journal, cluster: str) -> bool:
        """A quick way to know that `coverage` of one cluster would have nothing to report."""
        mirror = self.members[cluster].mirrors.get(journal.name) if cluster else None
        return mirror is not None and mirror.whole and not self.writer.problem

    async def coverage(
        self, journal: Journal, clusters: Iterable[str], namespace: str, wait: bool
    ) -> Coverage:
        """How well `clusters` are mirrored; with `wait`, after giving first syncs a little time."""
        members = [self.members[name] for name in clusters] if journal is not self._roster else []
        deadline = time.monotonic() + SYNC_WAIT
        while True:
            coverage = Coverage(members, journal.resource, namespace)
            if not (wait and coverage.worth_waiting and time.monotonic() < deadline):
                return coverage
            await asyncio.sleep(_SETTLE_SECONDS)

    async def discovered(self, clusters: Iterable[str]) -> None:
        """Give members that are just being added a little time to show their resources."""
        members = [self.members[name] for name in clusters]
        deadline = time.monotonic() + SYNC_WAIT
        while time.monotonic() < deadline:
            unknown = [m for m in members if m not in self._arranged and (m.discovered or not m.problem)]
            none_known = self._arranged.isdisjoint(members)
            if not any(none_known or member.discovered or in_grace(member) for member in unknown):
                return
            await asyncio.sleep(_SETTLE_SECONDS)

    async def forget(self, name: str) -> None:
        """Remove a member that has left, without waiting out its hour. Cancelling does not stop it."""
        await asyncio.shield(self._forget_if_gone(name))

    async def _forget_if_gone(self, name: str) -> None:
        async with self._changing:
            if not (member := self.members.get(name)):
                raise NotFound(f"there is no member {name!r}; `kubebraid status` lists them")
            if name in self._configured:
                raise Conflict(
                    f"{name} is still in the kubeconfig, as context {member.record.context!r}, and would "
                    "come straight back: remove it there, or leave it out with --context"
                )
            await self._forget(member)

    def _admit(self, record: Record) -> Member:
        member = Member(record, self.id, self._unreported.add, self._rearrange.set)
        self.members[record.name], self.labels[record.name] = member, record.labels
        self._reporters[member] = Reporter(member)
        self._unreported.add(member)
        return member

    def _name(self, reading: Reading) -> dict[str, Candidate]:
        try:
            return assign_names(reading.groups, reading.config, [m.record for m in self.members.values()])
        except NameClash as clash:
            raise ConfigError(str(clash)) from None

    async def _apply(self, reading: Reading, named: Mapping[str, Candidate]) -> None:
        self._reading, self._configured = reading, set(named)
        self._complain(reading.problem)
        entries = {candidate.contexts[0].cluster_name for candidate in named.values()} - {""}
        for member in [member for name, member in self.members.items() if name not in named]:
            if member.record.entry in entries:  # it goes on under another name
                await self._forget(member)
            elif reading.complete and not member.record.left_at:
                log.warning(
                    "%s left the kubeconfig, and stays for an hour or until it is forgotten", member.name
                )
                member.record.left_at = time.time()
                member.changed()
                await member.use([])
        for name, (contexts, settings) in named.items():
            member = self.members.get(name) or self._admit(Record(name=name, labels=settings.labels))
            record = member.record
            record.entry, record.left_at = contexts[0].cluster_name, None
            record.namespaces = settings.namespaces
            record.fallback = tuple(sorted({context.namespace for context in contexts} - {""}))
            if record.labels != settings.labels:
                record.labels = self.labels[name] = settings.labels
                self._fence()
                member.changed()
            self._save(member)  # no later than its first object, and together with the fence
            await member.use(contexts)
        self._rearrange.set()

    async def _forget(self, member: Member) -> None:
        await member.use([])
        await self.catalog.forget(member)
        del self.members[member.name], self.labels[member.name], self._reporters[member]
        self._arranged.discard(member)
        self.writer.submit(
            self._roster, [Absence(member_key(member.name))], {_MEMBER_NOTE + member.name: None}
        )
        self._fence()
        await self.writer.flush()
        self._rearrange.set()
        log.info("forgot %s", member.name)

    def _fence(self) -> None:
        """Which clusters a label selector means has changed, and the logs would not show it."""
        for journal in self.catalog.journals.values():
            self.writer.submit(journal, [Absence(FENCE)])

    def _save(self, member: Member) -> None:
        self.writer.submit(
            self._roster, notes={_MEMBER_NOTE + member.name: msgspec.json.encode(member.record)}
        )

    def _report(self) -> None:
        while self._unreported:
            if reporter := self._reporters.get(member := self._unreported.pop()):
                self.writer.submit(self._roster, [reporter.observe(member in self._arranged)])
                self._save(member)

    async def _arrange(self) -> None:
        self._rearrange.clear()
        discovered = {member for member in self.members.values() if member.discovered}
        try:
            await self.catalog.arrange(self.members, self._reading.policy)
        except Exception:
            self._rearrange.set()
            raise
        self._unreported |= discovered - self._arranged
        self._arranged = discovered

    def _complain(self, problem: str, traceback: bool = False) -> None:
        if problem and problem != self._complaint:
            log.error("%s; going on as before", problem, exc_info=traceback)
        self._complaint = problem

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        """Whatever goes wrong in one of the hub's chores, what it has stays served."""
        while True:
            try:
                await step()
            except Exception as error:
                self._complain(str(error), traceback=not isinstance(error, ConfigError | StoreError))
                await asyncio.sleep(POLL_SECONDS)

    async def _read_sources(self) -> None:
        await asyncio.sleep(POLL_SECONDS)
        async with self._changing:
            for member in list(self.members.values()):
                if (left_at := member.record.left_at) and time.time() > left_at + DEPARTURE_SECONDS:
                    await self._forget(member)
        if self._sources.changed():
            reading = await asyncio.to_thread(self._sources.read)
            async with self._changing:
                if reading != self._reading:
                    await self._apply(reading, self._name(reading))
                self._complain(reading.problem)

    async def _arrange_when_asked(self) -> None:
        await self._rearrange.wait()
        async with self._changing:
            await self._arrange()
        await asyncio.sleep(_SETTLE_SECONDS)

    async def _report_soon(self) -> None:
        await asyncio.sleep(_REPORT_SECONDS)
        await self.writer.flush()
        self._report()

    async def _compact(self) -> None:
        await asyncio.sleep(min(COMPACT_SECONDS, max(self._retention, POLL_SECONDS)))
        async with self._changing:
            await self.catalog.drop_unused(self._retention)
            max_size = parse_size(self._reading.config.max_store_size)
            await compact(self._store, self.catalog.journals, self._retention, max_size)

    @property
    def _retention(self) -> float:
        return parse_retention(self._reading.config.retention)

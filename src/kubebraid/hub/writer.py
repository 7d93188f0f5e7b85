"""The only way into the store: whatever arrived from all members is committed in one transaction."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence

from kubebraid.hub.documents import Absence, Observation, marked
from kubebraid.hub.feed import FENCE, Update
from kubebraid.hub.journal import Journal
from kubebraid.store.contract import Batch, Change, Entry, Store, StoreError

log = logging.getLogger(__name__)

# A lone change is committed at once. The busier the last commit was, the longer the next one gathers, which
# spreads the cost of a commit, and of a write to each watcher, over many changes.
LINGER_PER_CHANGE = 0.005
MAX_LINGER = 0.03
# Mirrors wait once this much is uncommitted, so a slow or failing store costs no memory.
BATCH_BYTES = 2 << 20
_ABSENCE_BYTES = 4 << 10
RETRY_SECONDS = 1.0


class _Work:
    def __init__(self) -> None:
        self.facts: dict[Journal, list[Observation | Absence]] = {}
        self.notes: dict[Journal, dict[str, bytes | None]] = {}
        self.size = 0
        self.committed = asyncio.Event()


class _Draft:
    """One journal's part of a commit."""

    def __init__(self, journal: Journal, latest: Mapping[str, tuple[int, Entry]]) -> None:
        self.entries: list[Entry] = []
        self._packer = journal.packer
        self._current = {key: entry for key, (_, entry) in latest.items() if not entry.deleted}
        self._context: list[tuple[Entry | None, bytes]] = []

    def apply(self, fact: Observation | Absence) -> None:
        """Add the entries, if any, that take the log from what it has to what `fact` says."""
        packer, old = self._packer, self._current.pop(fact.key, None)
        if isinstance(fact, Absence):
            if fact.key == FENCE:
                self._add(Entry(FENCE, packer.pack(b"{}"), deleted=True), None)
            elif old:
                body = (
                    packer.pack(marked(packer.unpack(old.body), fact.removal)) if fact.removal else old.body
                )
                self._add(Entry(old.key, body, old.uid, old.origin, deleted=True), old)
            return
        if old and old.uid != fact.uid:
            self._add(Entry(old.key, old.body, old.uid, old.origin, deleted=True), old)
            old = None
        # Equal versions are not enough: a member restored from a backup uses its versions again.
        if old and old.origin == fact.origin and packer.unpack(old.body) == fact.document:
            self._current[fact.key] = old
            return
        new = Entry(fact.key, packer.pack(fact.document), fact.uid, fact.origin, fact.terms)
        self._current[fact.key] = new
        self._add(new, old, fact.document)

    def _add(self, entry: Entry, old: Entry | None, document: bytes = b"") -> None:
        self.entries.append(entry)
        self._context.append((old, document))

    def updates(self, first: int, watched: bool) -> Iterable[Update]:
        for revision, (entry, (old, document)) in enumerate(
            zip(self.entries, self._context, strict=True), first
        ):
            if watched or entry.key == FENCE:
                change = Change(entry.key, revision, entry.deleted, entry.body, old.body if old else None)
                yield Update(change, self._packer, document, (*entry.terms, *(old.terms if old else ())))


class Writer:
    """Commits facts in the order submitted, each with its notes, and publishes only what is committed.

    While the store fails, the same commit is tried again and `problem` says why. Nothing is dropped.
    """

    def __init__(self, store: Store) -> None:
        self.problem = ""
        self._store = store
        self._open = _Work()
        self._last = _Work()  # the one that holds the latest submission
        self._last.committed.set()
        self._submitted = asyncio.Event()

    def submit(
        self,
        journal: Journal,
        facts: Sequence[Observation | Absence] = (),
        notes: Mapping[str, bytes | None] | None = None,
    ) -> None:
        work = self._last = self._open
        work.facts.setdefault(journal, []).extend(facts)
        work.notes.setdefault(journal, {}).update(notes or {})
        for fact in facts:
            work.size += len(fact.document) if isinstance(fact, Observation) else _ABSENCE_BYTES + fact.size
        self._submitted.set()

    async def room(self) -> None:
        """Wait if too much is uncommitted."""
        if self._open.size >= BATCH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        """Wait until all that was submitted is committed and published."""
        await self._last.committed.wait()

    async def run(self) -> None:
        while True:
            await self._submitted.wait()
            self._submitted.clear()
            work, self._open = self._open, _Work()
            while not await self._commit(work):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS)
            linger = min(MAX_LINGER, LINGER_PER_CHANGE * sum(map(len, work.facts.values())))
            work.facts.clear()
            work.committed.set()
            await asyncio.sleep(linger if work.size < BATCH_BYTES // 4 else 0)

    async def _commit(self, work: _Work) -> bool:
        drafts, batches = {}, {}
        try:
            for journal, facts in work.facts.items():
                draft = drafts[journal] = _Draft(journal, await journal.log.latest({f.key for f in facts}))
                for fact in facts:
                    draft.apply(fact)
                notes = {k: v for k, v in work.notes[journal].items() if journal.notes.get(k) != v}
                if draft.entries or notes:
                    batches[journal.name] = Batch(draft.entries, notes | journal.packer.unsaved)
            firsts = await self._store.append(batches) if batches else {}
        except Exception as error:
            expected = isinstance(error, StoreError)
            problem = str(error) if expected else f"the store failed: {error!r}"
            if problem != self.problem:
                log.error("%s; mirroring is paused, and nothing is lost", problem, exc_info=not expected)
            self.problem = problem
            return False
        if self.problem:
            log.info("the store takes writes again")
            self.problem = ""
        for journal, draft in drafts.items():
            if journal.name in batches:
                _publish(journal, draft, firsts[journal.name], work.notes[journal])
        return True


def _publish(journal: Journal, draft: _Draft, first: int, notes: Mapping[str, bytes | None]) -> None:
    journal.packer.unsaved.clear()
    for key, value in notes.items():
        if value is None:
            journal.notes.pop(key, None)
        else:
            journal.notes[key] = value
    if draft.entries:
        feed = journal.feed
        feed.publish(draft.updates(first, bool(feed.watchers)), first + len(draft.entries) - 1)

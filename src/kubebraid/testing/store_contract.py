"""Tests that every store must pass. Subclass `StoreContract` under a name that pytest collects."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import wraps
from pathlib import Path

import pytest

from kubebraid.store.contract import Batch, Change, Compacted, Entry, Log, Row, Store

_LOG = "v1/things"
# Bytewise order differs here from what a locale, or UTF-16, would give.
_AWKWARD_KEYS = (
    "a/b", "a-b/c", "a/B", "a/b c", "a/b\0", "a/é", "a/\uffff", "a/\U0010ffff", "A/a", "a/'\"%_\\",
    "a/" + "x" * 9000,
)  # fmt: skip

_Test = Callable[["StoreContract", Store], Awaitable[None]]


def _with_store(test: _Test) -> Callable[["StoreContract", Path], None]:
    async def run(self: "StoreContract", folder: Path) -> None:
        store = await self.open(folder)
        try:
            await test(self, store)
        finally:
            await store.close()

    @wraps(test, assigned=("__name__", "__doc__"))
    def synchronous(self: "StoreContract", tmp_path: Path) -> None:
        asyncio.run(run(self, tmp_path))

    del synchronous.__wrapped__  # pytest would take its fixtures from there
    return synchronous


async def _append(store: Store, *entries: Entry) -> int:
    """The revision of the last entry."""
    return (await store.append({_LOG: Batch(entries)}))[_LOG] + len(entries) - 1


async def _scan(
    log: Log, at: int, prefixes: Sequence[str] = ("",), start: str = "", terms: Sequence[Collection[int]] = ()
) -> list[Row]:
    return [row async for rows in log.scan(at, prefixes, start, terms) for row in rows]


async def _read(log: Log, after: int, upto: int) -> list[Change]:
    changes: list[Change] = []
    while more := await log.read(changes[-1].revision if changes else after, upto):
        changes += more
    return changes


async def _compact(log: Log, before: int) -> None:
    while not await log.compact(before):
        pass


class StoreContract(ABC):
    durable = True  # whether opening the same folder again gives the same content

    @abstractmethod
    async def open(self, folder: Path) -> Store:
        """A store that is empty the first time it is opened for `folder`."""

    @_with_store
    async def test_a_new_log_has_an_issued_revision_and_nothing_else(self, store: Store) -> None:
        log = await store.open(_LOG)
        floor, head = await log.bounds()
        assert floor == head > 0
        assert [await log.issued(head + offset) for offset in (-1, 0, 1, 1 << 64)] == [
            False,
            True,
            False,
            False,
        ]
        assert (await _scan(log, head), await log.notes(), await store.names()) == ([], {}, [_LOG])

    @_with_store
    async def test_a_revision_between_two_commits_was_never_issued(self, store: Store) -> None:
        log = await store.open(_LOG)
        first = await _append(store, Entry("a", b"1"))
        await asyncio.sleep(0.002)
        second = await _append(store, Entry("a", b"2"))
        assert [await log.issued(r) for r in (first, first + 1, second)] == [True, False, True]

    @_with_store
    async def test_keys_of_any_length_and_content_sort_bytewise(self, store: Store) -> None:
        log = await store.open(_LOG)
        head = await _append(store, *(Entry(key, b"\0\xff", terms=[1]) for key in _AWKWARD_KEYS))
        ordered = sorted(_AWKWARD_KEYS, key=str.encode)
        for terms in (), [{1}]:
            assert [row[0] for row in await _scan(log, head, terms=terms)] == ordered
            under_a = [row[0] for row in await _scan(log, head, ["a/"], "a/b", terms)]
            assert under_a == ordered[ordered.index("a/b") :]
        assert (await log.latest(_AWKWARD_KEYS)).keys() == set(_AWKWARD_KEYS)

    @_with_store
    async def test_notes_are_set_replaced_and_removed_for_each_log(self, store: Store) -> None:
        one, other = await store.open(_LOG), await store.open("other")
        await store.append({_LOG: Batch(notes={"a": b"1", "b": b"2"}), "other": Batch(notes={"a": b"3"})})
        await store.append({_LOG: Batch(notes={"a": b"4", "b": None})})
        assert (await one.notes(), await other.notes()) == ({"a": b"4"}, {"a": b"3"})

    @_with_store
    async def test_a_scan_keeps_to_its_revision_and_fails_once_that_is_compacted(self, store: Store) -> None:
        log = await store.open(_LOG)
        keys = [f"{number:05}" for number in range(20000)]
        at = await _append(store, *(Entry(key, b"old", terms=[1, 2 + int(key) % 4]) for key in keys))
        scans = [log.scan(at, [""], "", terms) for terms in ((), [{1}], [{2}])]
        doomed = log.scan(at, [""])
        firsts = [await anext(scan) for scan in (*scans, doomed)]
        await _append(store, *(Entry(key, b"new", deleted=key < "1") for key in keys[::3]))
        head = await _append(store, Entry("zzz", b"new", terms=[1, 2]))
        for scan, first, wanted in zip(scans, firsts, (keys, keys, keys[::4]), strict=False):
            found = {key: body for key, _, body in first + [row async for rows in scan for row in rows]}
            assert set(wanted) <= found.keys() <= set(keys)
            assert set(found.values()) == {b"old"}
        await _compact(log, head)
        with pytest.raises(Compacted):
            _ = [rows async for rows in doomed]

    @_with_store
    async def test_compaction_frees_space_and_leaves_the_head_valid_without_rows(self, store: Store) -> None:
        log = await store.open(_LOG)
        empty, noise = await store.size(), random.Random(0)
        await _append(store, *(Entry(str(n), noise.randbytes(1000), terms=[n]) for n in range(2000)))
        head = await _append(store, *(Entry(str(n), b"", deleted=True) for n in range(2000)))
        full = await store.size()
        await _compact(log, head + 10**9)
        assert await log.bounds() == (head, head)
        assert await log.issued(head)
        assert await log.latest(["0"]) == {}
        assert await store.size() - empty < (full - empty) / 10
        assert await _append(store, Entry("a", b"")) > head

    @_with_store
    async def test_a_dropped_log_starts_over_past_its_old_revisions(self, store: Store) -> None:
        await store.open(_LOG)
        head = await _append(store, Entry("a", b"1"))
        await store.append({_LOG: Batch(notes={"cursor": b"1"})})
        await store.drop(_LOG)
        assert await store.names() == []
        log = await store.open(_LOG)
        assert (await log.latest(["a"]), await log.notes(), await log.issued(head)) == ({}, {}, False)

    @pytest.mark.parametrize("seed", range(8))
    def test_random_histories_read_back_as_a_model_does(self, tmp_path: Path, seed: int) -> None:
        asyncio.run(self._compare_with_model(tmp_path, random.Random(seed)))

    async def _compare_with_model(self, folder: Path, chance: random.Random) -> None:
        store = await self.open(folder)
        try:
            log = await store.open(_LOG)
            model = _Model((await log.bounds()).head)
            for _ in range(150):
                action = chance.choices(["append", "compact", "reopen"], [12, 2, self.durable])[0]
                if action == "append":
                    entries = [_random_entry(chance) for _ in range(chance.randint(1, 8))]
                    model.extend(entries, await _append(store, *entries))
                elif action == "compact":
                    model.floor = chance.choice(model.retained())
                    await _compact(log, model.floor)
                else:
                    await store.close()
                    store = await self.open(folder)
                    log = await store.open(_LOG)
                await model.check(log, chance)
        finally:
            await store.close()


def _random_entry(chance: random.Random) -> Entry:
    key, terms = f"{chance.choice('abc')}/{chance.randrange(6)}", chance.sample(range(5), chance.randrange(3))
    return Entry(
        key, chance.randbytes(8), str(chance.random()), str(chance.random()), terms, chance.random() < 0.25
    )


class _Model:
    def __init__(self, created: int) -> None:
        self.floor = created
        self.history: dict[int, Entry | None] = {created: None}

    def extend(self, entries: list[Entry], last: int) -> None:
        first = last - len(entries) + 1
        assert first > max(self.history)
        self.history |= dict(enumerate(entries, first))

    def retained(self) -> list[int]:
        return [revision for revision in self.history if revision >= self.floor]

    def state(self, at: int) -> dict[str, tuple[int, Entry]]:
        newest = {e.key: (revision, e) for revision, e in self.history.items() if e and revision <= at}
        return {key: pair for key, pair in sorted(newest.items()) if not pair[1].deleted}

    async def check(self, log: Log, chance: random.Random) -> None:
        head, at = max(self.history), chance.choice(self.retained())
        assert await log.bounds() == (self.floor, head)
        any_revision = chance.choice(list(self.history))
        assert await log.issued(any_revision) == (any_revision >= self.floor)
        if any_revision < self.floor:
            with pytest.raises(Compacted):
                await log.read(any_revision, head)

        prefixes = chance.choice([[""], ["a/"], ["a/1", "c/"]])
        start, terms = chance.choice(["", "a/3", "b"]), [set(chance.sample(range(5), 2)) for _ in range(2)]
        state = self.state(at)
        rows = [(k, r, e.body) for k, (r, e) in state.items() if k >= start and k.startswith(tuple(prefixes))]
        assert await _scan(log, at, prefixes, start) == rows
        narrowed = await _scan(log, at, prefixes, start, terms)
        assert narrowed == [row for row in rows if row in narrowed]
        assert all(row in narrowed for row in rows if all(t & {*state[row[0]][1].terms} for t in terms))

        expected, bodies = [], {key: entry.body for key, (_, entry) in state.items()}
        for revision, entry in self.history.items():
            if entry and revision > at:
                expected.append(
                    Change(entry.key, revision, entry.deleted, entry.body, bodies.pop(entry.key, None))
                )
                bodies |= {} if entry.deleted else {entry.key: entry.body}
        assert await _read(log, at, head) == expected

        key = _random_entry(chance).key
        revision, entry = self.state(head).get(key, (0, None))
        assert await log.get(key) == (entry and (key, revision, entry.body))
        latest = await log.latest({entry.key for entry in self.history.values() if entry})
        assert {
            k: (r, e.body, e.uid, e.origin, [*e.terms]) for k, (r, e) in latest.items() if not e.deleted
        } == {k: (r, e.body, e.uid, e.origin, e.terms) for k, (r, e) in self.state(head).items()}

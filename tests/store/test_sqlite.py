import random
import time

import apsw
import pytest

from kubebraid.store import open_store, sqlite, sqlite_log
from kubebraid.store.contract import Batch, Entry, StoreError
from kubebraid.testing.store_contract import StoreContract


class TestFile(StoreContract):
    async def open(self, folder):
        return open_store(f"sqlite://{folder}/store.db")


class TestMemoryInTinySteps(StoreContract):
    """Small limits send small inputs down the paths that large ones take."""

    durable = False

    @pytest.fixture(autouse=True)
    def _tiny_steps(self, monkeypatch):
        for name in "CHUNK_ROWS", "WALK_KEYS", "COMPACT_ROWS", "SORTED_HITS":
            monkeypatch.setattr(sqlite_log, name, 3)

    async def open(self, folder):
        return open_store("memory:")


@pytest.fixture
async def store(tmp_path):
    store = open_store(f"sqlite:{tmp_path}/store.db")
    await store.open("log")
    yield store
    await store.close()


async def test_a_second_opener_is_refused(store, tmp_path):
    with pytest.raises(StoreError, match=r"another hub \(process \d+\) is using the store"):
        open_store(f"sqlite:{tmp_path}/store.db")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "has format 2.*upgrade"),
        ("PRAGMA application_id = 1", "some other program"),
    ],
)
async def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, change, message):
    path = tmp_path / "store.db"
    await open_store(f"sqlite:{path}").close()
    connection = apsw.Connection(str(path))
    connection.execute(change)
    connection.close()
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        open_store(f"sqlite:{path}")
    assert path.read_bytes() == before


def test_an_unknown_url_is_refused_without_quoting_its_password():
    with pytest.raises(StoreError, match="mysql") as refusal:
        open_store("mysql://root:hunter2@127.0.0.1/hub")
    assert "hunter2" not in str(refusal.value)


async def test_the_wal_stays_bounded_under_writes_that_never_pause(store, tmp_path):
    noise, largest = random.Random(0), 0
    for _ in range(400):
        await store.append({"log": Batch([Entry(str(n), noise.randbytes(2000)) for n in range(100)])})
        largest = max(largest, (tmp_path / "store.db-wal").stat().st_size)
    assert largest < sqlite.MAX_WAL_PAGES * 4096 * 1.1 < await store.size() / 3


async def test_a_commit_that_does_not_fit_changes_no_log_and_can_be_repeated(store):
    log, other = await store.open("log"), await store.open("other")
    batches = {
        "log": Batch([Entry("a", b"1")], {"cursor": b"1"}),
        "other": Batch([Entry("b", bytes(1 << 20))]),
    }
    before = await log.bounds()
    store._db.pragma("max_page_count", 50)
    with pytest.raises(StoreError, match="disk is full"):
        await store.append(batches)
    assert (await log.bounds(), await log.notes(), await log.latest(["a"])) == (before, {}, {})
    store._db.pragma("max_page_count", 5000)
    await store.append(batches)
    assert [*await log.latest(["a"]), *await other.latest(["b"])] == ["a", "b"]


async def test_revisions_rise_when_the_clock_goes_back(store, monkeypatch):
    first = await store.append({"log": Batch([Entry("a", b"")])})
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    assert await store.append({"log": Batch([Entry("a", b"")])}) == {"log": first["log"] + 1}


async def test_a_dropped_log_leaves_no_bytes_in_any_file(store, tmp_path):
    log = await store.open("log")
    for _ in range(3):
        await store.append(
            {"log": Batch([Entry(str(n), b"hunter2" * n) for n in range(800)], {"n": b"hunter2"})}
        )
        await log.compact(1 << 62)
    await store.drop("log")
    assert not [path for path in tmp_path.iterdir() if b"hunter2" in path.read_bytes()]

import asyncio

from kubebraid.hub import feed
from kubebraid.hub.documents import Observation
from kubebraid.hub.feed import Watcher
from kubebraid.hub.journal import Journal
from kubebraid.hub.selection import Selection
from kubebraid.hub.writer import Writer
from kubebraid.kube.resources import Resource
from kubebraid.store import open_store


async def test_a_watcher_that_overflows_holds_little_and_bookmarks_only_issued_revisions(monkeypatch):
    monkeypatch.setattr(feed, "MAX_QUEUED_BYTES", 100)
    store, things = open_store("memory:"), Resource("", "v1", "things", "Thing", False)
    journal, writer = await Journal.create(store, things), Writer(store)
    writing = asyncio.create_task(writer.run())
    with Watcher(journal.feed, Selection(things, (), [], {}, {}), journal.head) as watcher:
        waiting = asyncio.create_task(watcher.next())
        await asyncio.sleep(0.01)
        keys = [f"prod//{number}" for number in range(50)]
        writer.submit(journal, [Observation(key, b'{"metadata":{"uid":""}}') for key in keys])
        await writer.flush()
        watcher.poke()
        events = await waiting
        while more := await watcher.next():
            assert len(more) <= 5
            events += more
        assert [update.change.key for _, update in events] == keys
        assert await journal.log.issued(watcher.position)
    writing.cancel()
    await store.close()

"""Keeping history within its age and size."""

import asyncio
import time
from collections.abc import Mapping

from kubebraid.hub.journal import Journal
from kubebraid.store.contract import Store, revision_at

# Size never takes the history below this, or paged lists and reconnecting watches would start to fail.
SHORTEST_RETENTION = 300.0
# Over its size, a store gives up history in steps of this share of what it has left.
_STEP = 1 / 8


async def compact(store: Store, journals: Mapping[str, Journal], retention: float, max_size: int) -> None:
    while True:
        for journal in list(journals.values()):
            before = revision_at(max(0, time.time() - retention))
            while not await journal.log.compact(min(before, journal.head)):  # noqa: ASYNC110
                await asyncio.sleep(0)
        if retention <= SHORTEST_RETENTION or await store.size() <= max_size:
            return
        retention = max(SHORTEST_RETENTION, retention * (1 - _STEP))
        await asyncio.sleep(0)

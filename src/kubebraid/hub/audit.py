"""Noticing that a mirror differs from its member although the watch is open.

A member that was restored from a backup, and has since passed the mirror's cursor, gives no other sign.
"""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from kubebraid.client.api import Api
from kubebraid.client.errors import Unreachable
from kubebraid.client.listwatch import ListWatch, Page, Source
from kubebraid.hub.documents import Identified
from kubebraid.hub.journal import Journal
from kubebraid.kube.status import ApiError

# How long the watch gets to deliver the changes that the audit's list saw first.
SETTLE_SECONDS = 5.0
_AT_ONCE = 16  # looking up a key loads its body, which may be large


async def has_drifted(
    api: Api, source: Source, journal: Journal, prefix: str, slots: asyncio.Semaphore
) -> bool:
    """Whether some object differs from the member's, and no change arrives to explain it."""
    began = journal.head
    cluster = prefix.partition("/")[0]
    lister = ListWatch(api, replace(source, metadata_only=True), Identified, _version_of, slots)
    listed: set[str] = set()
    suspects: set[str] = set()
    try:
        async with aclosing(lister.list()) as steps:
            async for step in steps:
                items = step.items if isinstance(step, Page) else []
                for first in range(0, len(items), _AT_ONCE):
                    some = (item.metadata for item in items[first : first + _AT_ONCE])
                    theirs = {f"{cluster}/{m.namespace}/{m.name}": (m.uid, m.resource_version) for m in some}
                    latest = await journal.log.latest(theirs)
                    ours = {key: (e.uid, e.origin) for key, (_, e) in latest.items() if not e.deleted}
                    suspects.update(key for key in theirs if ours.get(key) != theirs[key])
                    listed.update(theirs)
    except (ApiError, Unreachable):  # the watch reports trouble, and an audit follows its recovery
        return False
    async for sizes in journal.sizes(prefix):
        suspects.update(key for key in sizes if key not in listed)
    del listed
    if not suspects:
        return False
    await asyncio.sleep(SETTLE_SECONDS)
    for key in suspects:
        revision, _ = (await journal.log.latest([key])).get(key, (0, None))
        if revision <= began:
            return True
    return False


def _version_of(item: Identified) -> str:
    return item.metadata.resource_version

"""Telling a deletion from an object that left a selector, which an API server reports alike."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from kubebraid.client.errors import Unreachable
from kubebraid.client.listwatch import ListPage, Source
from kubebraid.kube.fleet import LIVE_HEADER
from kubebraid.kube.selectors import by_name
from kubebraid.kube.status import ApiError
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.errors import log
from kubebraid.runtime.events import Reason
from kubebraid.runtime.objects import Object

_CONCURRENCY = 8
# The cluster's later events wait for the answer, in seconds.
_PATIENCE = 10.0


class _Uid(msgspec.Struct):
    uid: str = ""


class _Item(msgspec.Struct):
    metadata: _Uid


async def find_reasons(endpoint: Endpoint, objects: Sequence[Object[Any]], otherwise: Reason) -> list[Reason]:
    """`DELETED` for each object that its cluster confirms is gone. No answer confirms nothing."""
    reasons = [otherwise] * len(objects)
    waiting = list(enumerate(objects))

    async def ask() -> None:
        while waiting:
            position, each = waiting.pop()
            try:
                if _finished(each) or not await _exists(endpoint, each):
                    reasons[position] = Reason.DELETED
            except (ApiError, Unreachable, msgspec.DecodeError) as error:
                log.warning("cannot tell whether %r was deleted: %s", each, error)
                waiting.clear()

    await asyncio.gather(*(ask() for _ in range(min(_CONCURRENCY, len(objects)))))
    return reasons


def _finished(last: Object[Any]) -> bool:
    unheld = not last.finalizers and not last._shared.transformed  # a transform may have dropped them
    return unheld and last.metadata.get("deletionGracePeriodSeconds") == 0


async def _exists(endpoint: Endpoint, last: Object[Any]) -> bool:
    # A list, since an informer may have no right to get.
    source = Source(last.resource, last.namespace, fields=by_name(last.name), metadata_only=True)
    headers = source.headers("List") | {LIVE_HEADER: "true"}
    reply = await endpoint.api.request(
        "GET", source.path, params=source.params, headers=headers, timeout=_PATIENCE
    )
    page = msgspec.json.decode(reply.body, type=ListPage[_Item])
    return any(item.metadata.uid == last.uid for item in page.items or ())

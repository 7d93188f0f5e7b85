"""Whole objects on demand, for informers that keep less."""

import asyncio
from collections import OrderedDict
from typing import Any

from kubebraid.client.backoff import Backoff
from kubebraid.kube.refs import Ref
from kubebraid.kube.status import Unavailable
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.objects import Object, is_older
from kubebraid.runtime.reader import Reader

CACHE_BYTES = 16 << 20
_ENTRY_BYTES = 600
# One of a hub's replicas can be a moment behind the one that the informer watches.
_LAG_RETRY = (0.05, 1.0)
_LAG_ATTEMPTS = 7


class Fetcher:
    """Keeps the most recently used objects, up to `CACHE_BYTES`, each while it is the informer's version."""

    def __init__(self) -> None:
        self._kept = OrderedDict[Ref, Object[Any]]()
        self._bytes = 0
        self._requests: dict[tuple[Ref, str], asyncio.Task[Object[Any]]] = {}

    async def fetch(self, endpoint: Endpoint, seen: Object[Any]) -> Object[Any]:
        ref = seen.ref
        kept = self._kept.get(ref)
        if kept and (kept.resource_version, kept._own) == (seen.resource_version, seen._own):
            self._kept.move_to_end(ref)
            return kept
        # A request that began before the informer saw this version might not return it.
        key = ref, seen.resource_version
        if key not in self._requests:
            self._requests[key] = request = asyncio.create_task(self._request(endpoint, seen))
            request.add_done_callback(lambda _: self._finish(key))
        return await asyncio.shield(self._requests[key])

    async def _request(self, endpoint: Endpoint, seen: Object[Any]) -> Object[Any]:
        reader, backoff = Reader(seen.resource, seen.cluster, hub=endpoint.hub), Backoff(*_LAG_RETRY)
        for _ in range(_LAG_ATTEMPTS):
            reply = await endpoint.api.request("GET", seen.resource.path(seen.namespace, seen.name))
            if not is_older(whole := reader.decode(reply.body), seen):
                return whole
            await asyncio.sleep(backoff.delay())
        raise Unavailable(f"the server has only an older version of {seen!r}")

    def _finish(self, key: tuple[Ref, str]) -> None:
        request = self._requests.pop(key)
        if request.cancelled() or request.exception():
            return
        whole = request.result()
        if replaced := self._kept.pop(whole.ref, None):
            self._bytes -= _size(replaced)
        self._kept[whole.ref] = whole
        self._bytes += _size(whole)
        while self._bytes > CACHE_BYTES:
            self._bytes -= _size(self._kept.popitem(last=False)[1])


def _size(whole: Object[Any]) -> int:
    return _ENTRY_BYTES + len(whole._content or b"") + len(whole._shared.metadata)

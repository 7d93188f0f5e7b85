"""The one way in which syncing reads and writes a cluster."""

import builtins
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from kubebraid import Client, NotFound, Object, Ref, add_finalizer, record_event, remove_finalizer
from kubebraid.controllers.sync.marks import ANCHOR, FINALIZER, NAMESPACES, Json
from kubebraid.kube.resources import spelling_of

log = logging.getLogger("kubebraid.sync")
T = TypeVar("T")

MANAGER = "kubebraid-sync"


class Ledger:
    """Counts writes by cluster and verb. In a dry run it logs each instead, once."""

    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.writes = Counter[tuple[str, str]]()
        self._told = set[tuple[str, str, Ref]]()

    async def write(self, verb: str, resource: str, ref: Ref, send: Callable[[], Awaitable[T]]) -> T | None:
        if not self.dry_run:
            self.writes[ref.cluster, verb] += 1
            return await send()
        if (verb, resource, ref) not in self._told:
            self._told.add((verb, resource, ref))
            log.info("would %s %s %r", verb, resource.partition(".")[0], str(ref))
        return None


class Side:
    """A tenant or the super cluster. Each read is live. In a dry run, writes are not sent and give None."""

    def __init__(self, client: Client, ledger: Ledger) -> None:
        self.name = client.name
        self._client = client
        self._ledger = ledger

    async def get(self, resource: str, ref: Ref) -> Object[Json] | None:
        """None only if the cluster itself says that there is no such object."""
        try:
            return await self._client.get(resource, ref, live=True)
        except NotFound:
            return None

    async def list(self, resource: str, *, labels: str = "") -> builtins.list[Object[Json]]:
        return await self._client.list(resource, labels=labels, live=True)

    async def uid(self) -> str:
        """Of the cluster that answers to this name now."""
        return (await self._client.get(NAMESPACES, Ref(self.name, "", ANCHOR), live=True)).uid

    async def create(self, resource: str, body: Mapping[str, Any]) -> Object[Json] | None:
        ref = Ref(self.name, body["metadata"].get("namespace", ""), body["metadata"]["name"])
        return await self._ledger.write("create", resource, ref, lambda: self._client.create(resource, body))

    async def patch(self, held: Object[Any], patch: Json) -> Object[Json] | None:
        """A merge patch. `Conflict` if `held` is out of date."""
        patch = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": held.resource_version}}
        return await self._write(
            "update", held, lambda: self._client.patch(spelling_of(held.resource), held.ref, patch)
        )

    async def replace(self, held: Object[Any], fields: Json) -> Object[Json] | None:
        """Replace top-level fields. `Conflict` if `held` is out of date."""
        return await self._write(
            "update", held, lambda: self._client.update(spelling_of(held.resource), held.edit() | fields)
        )

    async def set_status(
        self, held: Object[Any], status: Json, subresource: Literal["", "status"]
    ) -> Object[Json] | None:
        """Apply `status`, which leaves other managers' fields alone. `Conflict` if `held` is out of date."""
        identity = ("name", "namespace", "uid", "resourceVersion")
        body = {"metadata": {key: value for key, value in held.metadata.items() if key in identity}}
        body |= {"status": status} if status else {}
        return await self._write(
            "report on",
            held,
            lambda: self._client.apply(
                spelling_of(held.resource), body, manager=MANAGER, force=True, subresource=subresource
            ),
        )

    async def delete(self, held: Object[Any]) -> None:
        """`Conflict` if `held` is out of date, so that what goes is what was looked at."""
        with suppress(NotFound):
            await self._write(
                "delete",
                held,
                lambda: self._client.delete(
                    spelling_of(held.resource), held.ref, uid=held.uid, resource_version=held.resource_version
                ),
            )

    async def hold(self, held: Object[Any]) -> Object[Any] | None:
        return await self._write("hold", held, lambda: add_finalizer(self._client, held, FINALIZER))

    async def let_go(self, held: Object[Any]) -> None:
        await self._write("let go of", held, lambda: remove_finalizer(self._client, held, FINALIZER))

    async def warn(self, about: Object[Any], reason: str, message: str) -> None:
        """Log a problem, and show it as an Event on the object."""
        log.warning("%s %r: %s: %r", about.resource.kind, str(about.ref), reason, message)
        await self._write(
            "warn about",
            about,
            lambda: record_event(self._client, about, reason, message, component=MANAGER, warning=True),
        )

    async def _write(self, verb: str, held: Object[Any], send: Callable[[], Awaitable[T]]) -> T | None:
        return await self._ledger.write(verb, held.resource.plural, held.ref, send)

"""One cluster of the fleet: staying in contact with it, and knowing what it serves."""

import asyncio
import logging
import math
import random
import time
import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import zstandard

from kubebraid.client.api import Api
from kubebraid.client.backoff import Backoff
from kubebraid.client.discovery import TIMEOUT, Discovery
from kubebraid.client.errors import CredentialError, Unreachable, one_line
from kubebraid.client.kubeconfig import Context
from kubebraid.hub.mirror import Mirror
from kubebraid.kube.fleet import HUB_HEADER
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import ApiError, NotFound, Unauthorized

log = logging.getLogger(__name__)

# Quiet watches prove nothing, so the hub asks for discovery this often. That is also how it finds new CRDs.
HEARTBEAT_SECONDS = 5.0
RETRY_SECONDS = (0.25, 10.0)


class Record(msgspec.Struct, kw_only=True):
    """What the store keeps of a member, so that it can be served before it is reached."""

    name: str
    uid: str = msgspec.field(default_factory=lambda: str(uuid.uuid4()))
    joined_at: float = msgspec.field(default_factory=time.time)
    left_at: float | None = None
    entry: str = ""  # its cluster's name in the kubeconfig
    context: str = ""
    server: str = ""
    labels: dict[str, str] = {}
    namespaces: tuple[str, ...] = ()  # the only ones to mirror
    fallback: tuple[str, ...] = ()  # its contexts' namespaces
    version: dict[str, Any] = {}
    discovery: bytes = b""


def _pack(resources: tuple[Resource, ...]) -> bytes:
    return zstandard.compress(msgspec.json.encode(resources))


@lru_cache(maxsize=256)  # members with the same resources share one copy
def _unpack(packed: bytes) -> tuple[tuple[Resource, ...], dict[str, Resource]]:
    resources = msgspec.json.decode(zstandard.decompress(packed), type=tuple[Resource, ...]) if packed else ()
    return resources, {resource.id: resource for resource in resources}


class Member:
    """Mirrors run only while their member answers, so a dead one costs one request now and then.

    `changed` is called when its status may differ, and `rearranged` when its mirrors need a look.
    """

    def __init__(
        self, record: Record, hub_id: str, changed: Callable[["Member"], None], rearranged: Callable[[], None]
    ) -> None:
        self.record = record
        self.name = record.name
        self.resources, self.offers = _unpack(record.discovery)
        self.failed_groups: set[str] = set()
        self.mirrors: dict[str, Mirror] = {}
        self.contexts: list[Context] = []
        self.api: Api | None = None  # set while the member answers
        self.problem = "not in the kubeconfig"
        self.started_at = time.monotonic()
        self._hub_id = hub_id
        self._changed = changed
        self._rearranged = rearranged
        self._contact_at = -math.inf
        self._task: asyncio.Task[None] | None = None

    @property
    def discovered(self) -> bool:
        return bool(self.record.discovery)

    @property
    def connecting(self) -> bool:
        return not self.api and not self.problem

    def changed(self) -> None:
        self._changed(self)

    def add(self, mirror: Mirror) -> None:
        self.mirrors[mirror.target.journal.name] = mirror
        if self.api:
            mirror.start(self.api)
        self.changed()

    async def use(self, contexts: list[Context]) -> None:
        """Connect through the first of `contexts` that can log in. Given none, disconnect."""
        if contexts == self.contexts:
            return
        self.contexts = contexts
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task = asyncio.create_task(self._run()) if contexts else None
        self.problem, self.started_at = "" if contexts else "not in the kubeconfig", time.monotonic()
        self.changed()

    async def _run(self) -> None:
        apis = [Api(context) for context in self.contexts if not context.problem] or [Api(self.contexts[0])]
        backoff = Backoff(*RETRY_SECONDS)
        try:
            while True:
                api = apis[0]
                self.record.context, self.record.server = api.context.name, api.context.server
                try:
                    await self._stay_in_contact(api, backoff)
                except Exception as error:
                    self._report(error)
                    await self._suspend(self._contact_at)
                    await api.reset()
                    if isinstance(error, Unauthorized | CredentialError):
                        apis.append(apis.pop(0))
                await asyncio.sleep(backoff.delay())
        finally:
            await self._suspend(-math.inf)
            for api in apis:
                await api.close()

    async def _stay_in_contact(self, api: Api, backoff: Backoff) -> None:
        reply = await api.request("GET", "/version", timeout=TIMEOUT)
        if reply.headers.get(HUB_HEADER) == self._hub_id:
            raise Unreachable("this context leads to the hub itself, which is never mirrored")
        self.record.version = msgspec.json.decode(reply.body, type=dict[str, Any])
        discovery = Discovery(api, self.resources)
        while True:
            asked_at = time.monotonic()
            try:
                if await discovery.refresh():
                    await self._adopt(api, discovery)
            except (ApiError, Unreachable) as error:
                discovery.invalidate()
                # A busy server may miss a heartbeat while it sends a list, or shed it, and still be there.
                heard = (f.heard_at for mirror in self.mirrors.values() for f in mirror.followers.values())
                shed = isinstance(error, ApiError) and error.code == 429
                if not self.api or not (shed or max(heard, default=-math.inf) > asked_at):
                    raise
            self._contact_at = time.monotonic()
            if not self.api:
                if self.problem:
                    log.info("%s is reachable", self.name)
                self.api, self.problem = api, ""
                for mirror in self.mirrors.values():
                    mirror.start(api)
                self.changed()
            elif not all(mirror.whole for mirror in self.mirrors.values()):
                self.changed()  # one may have gone stale
            backoff.reset()
            await asyncio.sleep(HEARTBEAT_SECONDS * random.uniform(0.8, 1))

    async def _adopt(self, api: Api, discovery: Discovery) -> None:
        found = {resource.id for resource in discovery.resources}
        # An API server that is starting up may not show all that it has.
        lingering = [
            self.offers[name]
            for name, mirror in list(self.mirrors.items())
            if name in self.offers and name not in found and await _still_serves(api, mirror)
        ]
        if lingering:
            discovery.invalidate()
        self.failed_groups = discovery.failed
        packed = _pack((*discovery.resources, *lingering))
        if packed != self.record.discovery:
            self.record.discovery = packed
            self._rearranged()
        self.resources, self.offers = _unpack(packed)
        discovery.resources = self.resources

    def _report(self, error: Exception) -> None:
        problem = one_line(str(error))
        if isinstance(error, ValueError):
            problem = f"the server does not answer like Kubernetes: {problem}"
        elif isinstance(error, Unauthorized):
            problem = f"the server rejects the credentials of context {self.record.context!r}"
        elif not isinstance(error, ApiError | Unreachable):
            log.exception("the connection to %s crashed", self.name)
        if not self.problem:
            log.warning("%s is unreachable: %s", self.name, problem)
        self.problem = problem
        self.changed()

    async def _suspend(self, last_contact: float) -> None:
        self.api = None
        for mirror in list(self.mirrors.values()):
            await mirror.stop(last_contact)


async def _still_serves(api: Api, mirror: Mirror) -> bool:
    if not (covered := mirror.covered):
        return False
    try:
        await api.request("GET", mirror.target.journal.resource.path(covered[0]), params={"limit": "1"})
    except ApiError as error:
        return not isinstance(error, NotFound)
    return True

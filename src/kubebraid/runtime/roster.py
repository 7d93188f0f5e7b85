"""Which clusters a fleet has right now: a kubeconfig's contexts, or a hub's members."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from kubebraid.client import kubeconfig
from kubebraid.client.api import Api
from kubebraid.client.contexts import choose, derive_name, is_named
from kubebraid.client.errors import KubeconfigError
from kubebraid.client.kubeconfig import Context, Kubeconfig
from kubebraid.client.listwatch import Changes, Deleted, Failed, Listed, ListWatch, Page, Relisting, Source
from kubebraid.kube.fleet import HUB_EXTENSION, MEMBERS
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import NotFound
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.errors import log
from kubebraid.runtime.scope import SYNCING, Gap

# How soon a context that was added to the kubeconfig joins, in seconds.
KUBECONFIG_POLL = 2.0

_VIEW = re.compile(r"/writable$|/clusters/[^/]+$")


class _Condition(Struct):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _Mirror(Struct):
    name: str
    version: str
    state: str
    message: str = ""


class _Status(Struct):
    conditions: tuple[_Condition, ...] = ()
    resources: tuple[_Mirror, ...] | None = None

    def mirror(self, resource: Resource) -> _Mirror | None:
        wanted = resource.name, resource.version
        return next((each for each in self.resources or () if (each.name, each.version) == wanted), None)

    def left_out(self, resource: Resource) -> str:
        """What the hub says of a synced mirror that lacks some namespaces."""
        mirror = self.mirror(resource)
        return mirror.message if mirror and mirror.state == "Synced" else ""

    def gap(self, resource: Resource) -> Gap | None:
        """How the hub's mirror of `resource` falls short of the cluster."""
        unready = (c for c in self.conditions if (c.type, c.status) == ("Ready", "False"))
        down = next((c.message for c in unready if c.reason != "Connecting"), None)
        waiting = SYNCING if down is None else Gap("missing", down)
        if mirror := self.mirror(resource):
            if mirror.state in ("Synced", "Syncing"):
                return None if mirror.state == "Synced" else waiting
            return Gap("stale" if mirror.state == "Stale" else "missing", mirror.message or down or "")
        return (
            waiting
            if self.resources is None
            else Gap("missing", f"the hub does not mirror its {resource.id}")
        )


class _Named(Struct, rename="camel"):
    name: str
    resource_version: str = ""
    labels: dict[str, str] | None = None


class _Spec(Struct):
    context: str = ""
    server: str = ""


class _HubMember(Struct):
    metadata: _Named
    spec: _Spec
    status: _Status


@dataclass
class Member:
    endpoint: Endpoint
    labels: Mapping[str, str] = field(default_factory=dict)
    context: str = ""
    server: str = ""
    status: _Status = field(default_factory=_Status)


class Roster:
    """The members by name. `changed` is called after each change to them."""

    hub: Endpoint | None = None
    # Whether `members` are only some of the hub's.
    restricted = False

    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.changed: Callable[[], None] = lambda: None

    async def start(self) -> None:
        """Learn the first members, or raise."""

    async def follow(self) -> None:
        """Keep the members up to date until cancelled."""

    async def latest(self, name: str) -> Member | None:
        """A member as its source has it now, which `members` may not show yet."""
        return self.members.get(name)

    async def close(self) -> None:
        await self._adopt({})

    async def _adopt(self, members: dict[str, Member]) -> None:
        kept = {member.endpoint for member in members.values()}
        dropped = [member.endpoint for member in self.members.values() if member.endpoint not in kept]
        self.members = members
        self.changed()
        await asyncio.gather(*(endpoint.api.close() for endpoint in dropped))


class KubeconfigRoster(Roster):
    """A member for each cluster entry. A file that is unreadable or being saved removes nobody."""

    def __init__(self, paths: Sequence[Path], globs: Sequence[str], config: Kubeconfig) -> None:
        super().__init__()
        self._paths = paths
        self._globs = globs
        self._config = config
        self._names: dict[str, str] = {}  # by cluster entry, for good: a name never passes to another cluster
        self._contexts: dict[str, Context] = {}

    async def start(self) -> None:
        await self._read(self._config)
        if not self.members and not self._config.contexts:
            raise KubeconfigError("found no kubeconfig with a context, and no service account")

    async def follow(self) -> None:
        files, seen = self._paths or kubeconfig.default_paths(), None
        while True:
            await asyncio.sleep(KUBECONFIG_POLL)
            if (stamps := await asyncio.to_thread(kubeconfig.fingerprint, files)) != seen:
                seen = stamps
                try:
                    await self._read(await asyncio.to_thread(kubeconfig.load, self._paths))
                except KubeconfigError as error:
                    log.warning("keeping the fleet as it is: %s", error)

    async def _read(self, config: Kubeconfig) -> None:
        members = dict(self.members) if config.incomplete else {}
        for group in choose(config, ()):
            if HUB_EXTENSION in group[0].extensions:
                continue
            entry = group[0].cluster_name or group[0].name
            chosen = [each for each in group if is_named(each.name, self._globs)]
            chosen.sort(key=lambda each: each.name not in self._globs)  # a name beats a pattern
            name = self._names.get(entry) or derive_name((chosen or group)[0].name, self._names.values())
            self._names[entry] = name
            if not (contexts := chosen or (group if is_named(name, self._globs) else [])):
                continue
            # `kubectl config use-context` reorders a group, which is no reason to become another user.
            if name in self.members and self._contexts[name] in contexts:
                members[name] = self.members[name]
            else:
                self._contexts[name] = context = contexts[0]
                members[name] = Member(Endpoint(Api(context), name), {}, context.name, context.server)
        await self._adopt(members)


class HubRoster(Roster):
    """The hub's members. While the hub is away they stay as they were."""

    def __init__(self, context: Context, globs: Sequence[str]) -> None:
        super().__init__()
        self._context = context
        self._globs = globs
        self.restricted = bool(globs)
        self.hub = self._endpoint("")
        self._api = self.hub.api
        self._loop = ListWatch(
            self._api,
            Source(MEMBERS),
            _HubMember,
            lambda m: m.metadata.resource_version,
            asyncio.Semaphore(),
        )
        self._cursor = ""
        self._found: dict[str, _HubMember] = {}

    async def start(self) -> None:
        async for step in self._loop.list():
            if isinstance(step, Page):
                self._found.update((each.metadata.name, each) for each in step.items)
            elif isinstance(step, Listed):
                self._cursor = step.cursor
        await self._publish()

    async def follow(self) -> None:
        listing: dict[str, _HubMember] = {}
        cursor, self._cursor = self._cursor, ""  # a second call starts with a list
        async with aclosing(self._loop.follow(cursor)) as steps:
            async for step in steps:
                match step:
                    case Relisting():
                        listing = {}
                    case Page(items):
                        listing.update((each.metadata.name, each) for each in items)
                    case Listed():
                        self._found = listing
                        await self._publish()
                    case Changes(events) if events:
                        for event in events:
                            self._found[event.object.metadata.name] = event.object
                            if isinstance(event, Deleted):
                                del self._found[event.object.metadata.name]
                        await self._publish()
                    case Failed(error):
                        log.debug("cannot follow the hub's members: %s", error)

    async def latest(self, name: str) -> Member | None:
        try:
            reply = await self._api.request("GET", MEMBERS.path("", name))
        except NotFound:
            return None
        return self._member(json.decode(reply.body, type=_HubMember)) if name in self.members else None

    async def close(self) -> None:
        await super().close()
        await self._api.close()

    async def _publish(self) -> None:
        await self._adopt(
            {name: self._member(found) for name, found in self._found.items() if is_named(name, self._globs)}
        )

    def _member(self, found: _HubMember) -> Member:
        name, spec = found.metadata.name, found.spec
        endpoint = self.members[name].endpoint if name in self.members else self._endpoint(name)
        return Member(endpoint, found.metadata.labels or {}, spec.context, spec.server, found.status)

    def _endpoint(self, cluster: str) -> Endpoint:
        server = _VIEW.sub("", self._context.server) + (f"/clusters/{cluster}" if cluster else "")
        context = replace(self._context, cluster=replace(self._context.cluster, server=server))
        return Endpoint(Api(context), cluster, hub=True)


def read_roster(paths: Sequence[Path], globs: Sequence[str]) -> Roster:
    """A hub's members if the current context is a hub's, and else the contexts."""
    config = kubeconfig.load(paths)
    for context in config.contexts:
        if context.name == config.current and HUB_EXTENSION in context.extensions:
            return HubRoster(context, globs)
    return KubeconfigRoster(paths, globs, config)

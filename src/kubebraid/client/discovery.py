"""Finding out which resources an API server has."""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from kubebraid.client.api import Reply
from kubebraid.client.transport import Transport
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import ApiError

_ACCEPT = (
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,"
    "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"
)
# An API server that takes longer than this over discovery is as good as unreachable.
TIMEOUT = 10.0
# Without aggregated discovery a new resource in a known group shows nowhere but in that group's own
# document, and reading them all takes dozens of requests.
LEGACY_REFRESH = 30.0
_LEGACY_CONCURRENCY = 8


class _Kind(msgspec.Struct):
    kind: str = ""


class _Subresource(msgspec.Struct):
    subresource: str


class _AggregatedResource(msgspec.Struct, rename="camel"):
    resource: str
    response_kind: _Kind | None = None
    scope: str = ""
    singular_resource: str = ""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] | None = None
    subresources: tuple[_Subresource, ...] = ()


class _Version(msgspec.Struct):
    version: str
    resources: tuple[_AggregatedResource, ...] = ()
    freshness: str = ""


class _Name(msgspec.Struct):
    name: str = ""


class _AggregatedGroup(msgspec.Struct):
    metadata: _Name = msgspec.field(default_factory=_Name)
    versions: tuple[_Version, ...] = ()


class _LegacyGroup(msgspec.Struct):
    name: str
    versions: tuple[_Version, ...]


class _Root(msgspec.Struct):
    """`/api` or `/apis`, in whichever form the server chose."""

    kind: str
    items: tuple[_AggregatedGroup, ...] | None = None
    groups: tuple[_LegacyGroup, ...] = ()
    versions: tuple[str, ...] = ()


class _LegacyResource(msgspec.Struct, rename="camel"):
    name: str
    kind: str
    namespaced: bool
    singular_name: str = ""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] | None = None


class _LegacyVersion(msgspec.Struct):
    resources: tuple[_LegacyResource, ...] | None = None


class Discovery:
    """The resources of one API server, in its order of preference.

    A group that cannot be read just now, as when its extension server is down, keeps the resources
    it last had and is named in `failed`: trouble is never mistaken for removal.
    """

    def __init__(self, api: Transport, known: Sequence[Resource] = ()) -> None:
        self._api = api
        self._etag = ""
        self._legacy_due = 0.0
        self.resources = tuple(known)
        self.failed: set[str] = set()

    async def refresh(self) -> bool:
        """Bring `resources` up to date, usually with one small request. True if they were read anew.

        Raises ApiError, Unreachable, or msgspec.DecodeError when the answer is not discovery at all.
        """
        groups = await self._get("/apis", self._etag)
        if groups.status == 304 or time.monotonic() < self._legacy_due:
            return False
        self.failed = set()
        roots = [msgspec.json.decode(reply.body, type=_Root) for reply in (await self._get("/api"), groups)]
        self.resources = tuple([resource for root in roots for resource in await self._read(root)])
        if roots[-1].kind == "APIGroupDiscoveryList":
            self._etag = groups.headers.get("ETag", "")
        else:
            self._legacy_due = time.monotonic() + LEGACY_REFRESH
        return True

    def invalidate(self) -> None:
        """Make the next refresh read everything."""
        self._etag, self._legacy_due = "", 0.0

    async def _get(self, path: str, etag: str = "") -> Reply:
        headers = {"Accept": _ACCEPT} | ({"If-None-Match": etag} if etag else {})
        return await self._api.request("GET", path, headers=headers, timeout=TIMEOUT)

    async def _read(self, root: _Root) -> list[Resource]:
        if root.items is not None:
            found = [self._aggregated(g.metadata.name, v) for g in root.items for v in g.versions]
        else:
            slots = asyncio.Semaphore(_LEGACY_CONCURRENCY)
            versions = [("", v) for v in root.versions]
            versions += [(g.name, v.version) for g in root.groups for v in g.versions]
            found = await asyncio.gather(*(self._legacy(group, v, slots) for group, v in versions))
        return [resource for resources in found for resource in resources]

    def _aggregated(self, group: str, version: _Version) -> list[Resource]:
        if version.freshness == "Stale":
            return self._last_known(group, version.version)
        return [
            Resource(
                group, version.version, r.resource, r.response_kind.kind, r.scope == "Namespaced",
                r.singular_resource, r.short_names, r.categories, r.verbs or (),
                tuple(sub.subresource for sub in r.subresources),
            )
            for r in version.resources
            if r.response_kind
        ]  # fmt: skip

    async def _legacy(self, group: str, version: str, slots: asyncio.Semaphore) -> list[Resource]:
        path = f"/apis/{group}/{version}" if group else f"/api/{version}"
        try:
            async with slots, asyncio.timeout(TIMEOUT / 2):
                reply = await self._api.request("GET", path)
            entries = msgspec.json.decode(reply.body, type=_LegacyVersion).resources or ()
        except (ApiError, TimeoutError, msgspec.DecodeError):
            return self._last_known(group, version)
        return [
            Resource(
                group, version, r.name, r.kind, r.namespaced,
                r.singular_name, r.short_names, r.categories, r.verbs or (),
                tuple(sub.name.partition("/")[2] for sub in entries if sub.name.startswith(f"{r.name}/")),
            )
            for r in entries
            if "/" not in r.name
        ]  # fmt: skip

    def _last_known(self, group: str, version: str) -> list[Resource]:
        self.failed.add(group)
        return [r for r in self.resources if (r.group, r.version) == (group, version)]

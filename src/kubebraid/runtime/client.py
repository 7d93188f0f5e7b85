"""Reading and writing one cluster."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from kubebraid.client.listwatch import ListPage
from kubebraid.kube.fleet import LIVE_HEADER, REDACTED
from kubebraid.kube.patches import CONTENT_TYPES
from kubebraid.kube.refs import Ref
from kubebraid.kube.resources import Resource, spelling_of
from kubebraid.kube.status import Conflict, Forbidden, NotFound
from kubebraid.runtime.endpoint import Endpoint
from kubebraid.runtime.errors import HubRefusedWrite, Incomplete, UnknownCluster, WrongCluster
from kubebraid.runtime.objects import HUB_VERSION, Draft, Json, Object
from kubebraid.runtime.reader import Reader
from kubebraid.runtime.roster import Roster

_PAGE = 500
_VERSION_POINTER = "/metadata/resourceVersion"


class Client:
    """One cluster, for any resource that its discovery names. Made by `Fleet.cluster`.

    It refuses the refs and drafts of other clusters, and never sends a cluster a hub's resourceVersion.
    Failures are `ApiError`s, `Unreachable` or `UnknownResource`.
    """

    def __init__(self, name: str, reads: Roster, writes: Roster) -> None:
        self.name = name
        self._reads = reads
        self._writes = writes

    def __repr__(self) -> str:
        return f"<Client of {self.name}>"

    def ref(self, namespace: str, name: str) -> Ref:
        return Ref(self.name, namespace, name)

    async def resource(self, spelling: str) -> Resource:
        """What the cluster's discovery says of `pods`, `deploy` or `widgets.v1.example.com`."""
        return await self._endpoint(self._writes).resolve(spelling)

    async def get(self, resource: str, ref: Ref, *, live: bool = False) -> Object[Json]:
        """Through a hub, its mirror answers. With `live`, the cluster itself does, or the call fails."""
        return await self._get(self._endpoint(self._writes), resource, ref, live)

    async def list(
        self, resource: str, *, namespace: str = "", labels: str = "", fields: str = "", live: bool = False
    ) -> builtins.list[Object[Json]]:
        """One consistent list, read in pages."""
        endpoint = self._endpoint(self._writes)
        found = await endpoint.resolve(resource)
        reader = Reader(found, self.name, hub=endpoint.hub and not live)
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(_PAGE)}
        objects: builtins.list[Object[Json]] = []
        while True:
            body = await self._send(endpoint, "GET", resource, found.path(namespace), params, _live(live))
            page = msgspec.json.decode(body, type=ListPage[dict[str, msgspec.Raw]])
            objects += reader.read(page.items or ())
            if not page.metadata.token:
                return objects
            params["continue"] = page.metadata.token

    async def create(self, resource: str, body: Mapping[str, Any], *, dry_run: bool = False) -> Object[Json]:
        """`apiVersion` and `kind` may be left out. For another cluster's object, pass its `copy()`."""
        found, ref, document = await self._complete(resource, body)
        if found.namespaced and not ref.namespace:
            raise ValueError(f"a {found.kind} needs metadata.namespace")
        return await self._write("POST", resource, found.path(ref.namespace), document, dry_run)

    async def update(
        self,
        resource: str,
        body: Mapping[str, Any],
        *,
        subresource: Literal["", "status"] = "",
        dry_run: bool = False,
    ) -> Object[Json]:
        """Replace an object, usually with its changed `edit()`. `Conflict` if it changed meanwhile."""
        found, ref, document = await self._complete(resource, body)
        path = self._path(found, ref, subresource)
        return await self._write("PUT", resource, path, await self._guard(resource, ref, document), dry_run)

    async def patch(
        self,
        resource: str,
        ref: Ref,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        kind: Literal["merge", "json", "strategic"] = "merge",
        subresource: Literal["", "status"] = "",
        dry_run: bool = False,
    ) -> Object[Json]:
        """A `metadata.resourceVersion` in the patch makes it conditional."""
        self._check(ref, patch)
        if isinstance(patch, Mapping) == (kind == "json"):
            raise TypeError('a patch of kind="json" is a list of operations, and any other is a mapping')
        path = self._path(await self.resource(resource), ref, subresource)
        if isinstance(patch, Mapping):
            patch = await self._guard(resource, ref, patch)
        else:
            patch = [
                {**step, "value": await self._version(resource, ref, step["value"])}
                if step.get("path") == _VERSION_POINTER and "value" in step
                else step
                for step in patch
            ]
        return await self._write("PATCH", resource, path, patch, dry_run, CONTENT_TYPES[kind])

    async def apply(
        self,
        resource: str,
        body: Mapping[str, Any],
        *,
        manager: str,
        force: bool = False,
        subresource: Literal["", "status"] = "",
        dry_run: bool = False,
    ) -> Object[Json]:
        """Server-side apply: `body` is all that `manager` wants. `force` takes fields from other managers."""
        found, ref, document = await self._complete(resource, body)
        path, document = self._path(found, ref, subresource), await self._guard(resource, ref, document)
        params = {"fieldManager": manager, "force": "true" if force else ""}
        return await self._write("PATCH", resource, path, document, dry_run, CONTENT_TYPES["apply"], params)

    async def delete(
        self,
        resource: str,
        ref: Ref,
        *,
        uid: str | None = None,
        resource_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace_period: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Ask for deletion, which finalizers may delay. `Conflict` if a given uid or version differs."""
        self._check(ref)
        path = self._path(await self.resource(resource), ref)
        options = {
            "preconditions": {
                "uid": uid,
                "resourceVersion": await self._version(resource, ref, resource_version),
            },
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_period,
            "dryRun": ["All"] if dry_run else None,
        }
        await self._send(self._endpoint(self._writes), "DELETE", resource, path, body=options)

    def _endpoint(self, roster: Roster) -> Endpoint:
        if not (member := self._reads.members.get(self.name)):
            raise UnknownCluster(f"{self.name} has left the fleet")
        if roster is self._reads:
            return member.endpoint
        # Two kubeconfigs can give one name to different clusters, and a gateway one address to many.
        for name, other in roster.members.items():
            if other.server == member.server and (other.context == member.context or name == self.name):
                return other.endpoint
        raise UnknownCluster(f"the `direct` kubeconfig has no context {member.context!r} at {member.server}")

    def _check(self, ref: Ref, body: object = None) -> None:
        if not isinstance(ref, Ref):
            raise TypeError(f"expected a Ref, such as an object's `ref`, not {type(ref).__name__}")
        for each in ref, body.origin if isinstance(body, Draft) else ref:
            if each.cluster != self.name:
                raise WrongCluster(
                    f"{each} does not belong to {self.name}: to copy an object, use its copy()"
                )

    def _path(self, resource: Resource, ref: Ref, subresource: str = "") -> str:
        # Without these, the path would be the collection's, and a delete would empty it.
        if not ref.name:
            raise ValueError(f"a {resource.kind} needs a name")
        if resource.namespaced != bool(ref.namespace):
            raise ValueError(
                f"a {resource.kind} has {'a' if resource.namespaced else 'no'} namespace, unlike {ref}"
            )
        return resource.path(ref.namespace, ref.name, subresource)

    async def _complete(self, spelling: str, body: Mapping[str, Any]) -> tuple[Resource, Ref, Json]:
        if not isinstance(body, Mapping):
            raise TypeError(
                f"expected a mapping, such as an object's edit() or copy(), not {type(body).__name__}"
            )
        metadata = body.get("metadata") or {}
        self._check(ref := self.ref(metadata.get("namespace") or "", metadata.get("name") or ""), body)
        if isinstance(body, Draft):
            body.require_whole()
        if REDACTED in (metadata.get("annotations") or ()):
            raise Incomplete(f"the hub blanked the values of {ref}: read it from its cluster")
        resource = await self.resource(spelling)
        return resource, ref, {"apiVersion": resource.api_version, "kind": resource.kind, **body}

    async def _guard(self, resource: str, ref: Ref, document: Mapping[str, Any]) -> Json:
        metadata = document.get("metadata") or {}
        if not metadata.get("resourceVersion"):
            return dict(document)
        version = await self._version(resource, ref, metadata["resourceVersion"])
        return {**document, "metadata": {**metadata, "resourceVersion": version}}

    async def _version(self, resource: str, ref: Ref, version: Any) -> Any:
        """The precondition that means `version` to the server which takes the write.

        A hub's version stands for the cluster's current one only if both name the same content.
        """
        if not isinstance(version, str) or not version.startswith(HUB_VERSION):
            return version
        writes, reads = self._endpoint(self._writes), self._endpoint(self._reads)
        if writes.hub:
            return version.removeprefix(HUB_VERSION)
        current = await self._get(writes, resource, ref, live=True)
        try:
            mirrored = await self._get(reads, spelling_of(current.resource), ref, live=False)
        except NotFound:
            mirrored = None
        if not mirrored or mirrored.resource_version != version:
            raise Conflict(f"{ref} has changed since it was read from the hub")
        if _content(mirrored) != _content(current):
            raise Conflict(
                f"{ref} differs from the hub's copy, which is behind or lacks fields: get it again"
            )
        return current.resource_version

    async def _get(self, endpoint: Endpoint, spelling: str, ref: Ref, live: bool) -> Object[Json]:
        self._check(ref)
        resource = await endpoint.resolve(spelling)
        body = await self._send(endpoint, "GET", spelling, self._path(resource, ref), headers=_live(live))
        return Reader(resource, self.name, hub=endpoint.hub and not live).decode(body)

    async def _write(
        self,
        method: str,
        spelling: str,
        path: str,
        body: object,
        dry_run: bool,
        content_type: str = "application/json",
        params: Mapping[str, str] = {},
    ) -> Object[Json]:
        endpoint = self._endpoint(self._writes)
        reader = Reader(await endpoint.resolve(spelling), self.name, hub=endpoint.hub)
        params = {**params, "dryRun": "All" if dry_run else ""}
        headers = {"Content-Type": content_type}
        return reader.decode(await self._send(endpoint, method, spelling, path, params, headers, body))

    async def _send(
        self,
        endpoint: Endpoint,
        method: str,
        spelling: str,
        path: str,
        params: Mapping[str, str] = {},
        headers: Mapping[str, str] = {},
        body: object = None,
    ) -> bytes:
        encoded = None if body is None else msgspec.json.encode(body)
        params = {name: value for name, value in params.items() if value}
        try:
            return (
                await endpoint.api.request(method, path, params=params, headers=headers, body=encoded)
            ).body
        except NotFound as error:
            if error.details.get("name"):
                raise
            raise endpoint.lacks(spelling) from error  # the path is unknown, which proves no object absent
        except Forbidden as error:
            if method == "GET" or not endpoint.hub:
                raise
            advice = "Fleet.connect(hub, direct=kubeconfig) writes to the clusters themselves"
            raise HubRefusedWrite(f"{error.message} ({advice})", error.details) from None


def _live(live: bool) -> dict[str, str]:
    return {LIVE_HEADER: "true"} if live else {}


def _content(whole: Object[Json]) -> Json:
    document = whole.value
    del document["metadata"]["resourceVersion"]
    return document

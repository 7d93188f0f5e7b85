"""An API server in memory, behind the same interface as a connection to a real one."""

import asyncio
import itertools
import re
from collections import defaultdict, deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from kubebraid.client.api import Reply
from kubebraid.client.errors import Unreachable
from kubebraid.kube import writes
from kubebraid.kube.patches import CONTENT_TYPES, same
from kubebraid.kube.selectors import matches, parse_fields, parse_labels
from kubebraid.kube.status import AlreadyExists, BadRequest, Expired, NotFound
from kubebraid.testing.fake_catalog import CRDS, Served, built_in, defined_by, discovery

Json = dict[str, Any]

# A watch that falls further behind than this many changes to its resource gets 410.
HISTORY = 10_000

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!status$)))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+))?)?"
)
_PATCH_KINDS = {content_type: kind for kind, content_type in CONTENT_TYPES.items()}
_encode = msgspec.json.encode


class Call(NamedTuple):
    """A request that reached the server. A watch has the method WATCH."""

    method: str
    path: str
    params: Mapping[str, str]


class _Change(NamedTuple):
    revision: int
    old: Json | None
    new: Json | None


class _Table:
    def __init__(self) -> None:
        self.objects: dict[tuple[str, str], Json] = {}
        self.history = deque[_Change]()
        self.floor = 0

    def since(self, revision: int) -> list[_Change]:
        return [*itertools.takewhile(lambda each: each.revision > revision, reversed(self.history))][::-1]


class FakeServer:
    """One cluster's API, with the write semantics of `kube.writes` and no controllers, schemas or defaults.

    Creating a CustomResourceDefinition serves its resource at once. Deleting one, or a namespace, deletes
    what it holds at once, finalizers or not.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._served = {each.rules.resource.id: each for each in built_in()}
        self._tables = defaultdict[str, _Table](_Table)
        self._revision = 0
        self._running = True
        self._crashes = 0
        self._changed = asyncio.Event()
        for name in "default", "kube-system":
            self._answer("POST", "/api/v1/namespaces", {}, {}, {"metadata": {"name": name}})

    def stop(self) -> None:
        """Break every watch, and refuse requests until `start`."""
        self._running = False
        self._crashes += 1
        self._wake()

    def start(self) -> None:
        self._running = True

    def compact(self) -> None:
        """Forget all history, so that a watch which is not up to date must list again."""
        for table in self._tables.values():
            table.history.clear()
            table.floor = self._revision

    async def close(self) -> None:
        self.stop()

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 60,
    ) -> Reply:
        await self._receive(Call(method, path, dict(params or {})))
        document = msgspec.json.decode(body) if body else None
        answer = _encode(self._answer(method, path, params or {}, headers or {}, document))
        await asyncio.sleep(0)
        return Reply(200, {}, answer)

    @asynccontextmanager
    async def stream(
        self,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        idle: float,
    ) -> AsyncIterator[AsyncIterable[bytes]]:
        await self._receive(Call("WATCH", path, dict(params or {})))
        served, request = self._route(path, {})
        yield self._watch(
            served, _selector(served, request.namespace, params or {}), params or {}, headers or {}
        )

    async def _receive(self, call: Call) -> None:
        await asyncio.sleep(0)  # other tasks get their turn, as they do during a real request
        if not self._running:
            raise Unreachable("the fake cluster is stopped")
        self.calls.append(call)

    def _route(self, path: str, params: Mapping[str, str]) -> tuple[Served, writes.Request]:
        found = _PATH.fullmatch(path)
        part = defaultdict(str, {k: unquote(v) for k, v in found.groupdict("").items()} if found else {})
        served = self._served.get(f"{part['group']}/{part['version']}/{part['plural']}".removeprefix("/"))
        if not served or (part["namespace"] and not served.rules.resource.namespaced):
            raise NotFound("the server could not find the requested resource")
        if part["subresource"] not in ("", *served.rules.resource.subresources):
            raise served.rules.failure(NotFound, part["name"], f"has no {part['subresource']}")
        manager, now = params.get("fieldManager", "kubebraid"), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return served, writes.Request(part["namespace"], part["name"], manager, now, part["subresource"])

    def _answer(
        self, method: str, path: str, params: Mapping[str, str], headers: Mapping[str, str], body: Any
    ) -> Json:
        if path in ("/api", "/apis"):
            resources = (each.rules.resource for each in self._served.values())
            return discovery(each for each in resources if bool(each.group) == (path == "/apis"))
        served, request = self._route(path, params)
        rules, objects = served.rules, self._tables[served.rules.resource.name].objects
        if method == "GET" and not request.name:
            selects = _selector(served, request.namespace, params)
            items = [
                _shown(served, objects[key], headers) for key in sorted(objects) if selects(objects[key])
            ]
            return {"metadata": {"resourceVersion": str(self._revision)}, "items": items}

        stored = objects.get((request.namespace, request.name))
        old = stored and _shown(served, stored, {})
        kind = _PATCH_KINDS.get(headers.get("Content-Type", ""), "")
        if method == "PATCH":
            writes.check_patch_kind(rules, kind)
        if method == "POST":
            new = writes.create(rules, body, request)
            request = replace(request, name=new["metadata"]["name"])
            if (request.namespace, request.name) in objects:
                raise rules.failure(AlreadyExists, request.name, "already exists")
        elif kind == "apply":
            new = writes.apply(rules, old, body, params.get("force") == "true", request)
        elif old is None:
            raise rules.failure(NotFound, request.name, "not found")
        elif method == "GET":
            return _shown(served, old, headers)
        elif method == "PUT":
            new = writes.update(rules, old, body, request)
        elif method == "PATCH":
            new = writes.patch(rules, old, kind, body, request)
        else:
            new = writes.delete(rules, old, body or {}, request.now)

        if (
            old is None
            and request.namespace
            and ("", request.namespace) not in self._tables["namespaces"].objects
        ):
            raise self._served["v1/namespaces"].rules.failure(NotFound, request.namespace, "not found")
        if "dryRun" in params or (method == "DELETE" and (body or {}).get("dryRun")) or same(old, new):
            return new
        return self._save(rules.resource.name, (request.namespace, request.name), new)

    def _save(self, resource: str, key: tuple[str, str], new: Json) -> Json:
        finished, name = writes.is_finished(new), key[1]
        if resource == CRDS:
            defined = [] if finished else defined_by(new)
            self._served = {i: each for i, each in self._served.items() if each.rules.resource.name != name}
            self._served |= {each.rules.resource.id: each for each in defined}
            conditions = [{"type": each, "status": "True"} for each in ("NamesAccepted", "Established")]
            new = new | {"status": {"conditions": conditions}}
        if not finished:
            return self._commit(self._tables[resource], key, new) or new
        for held, table in self._tables.items():
            for each in list(table.objects):
                if (resource, name) in ((CRDS, held), ("namespaces", each[0])):
                    self._commit(table, each, None)
        self._commit(self._tables[resource], key, None)
        return new

    def _commit(self, table: _Table, key: tuple[str, str], new: Json | None) -> Json | None:
        self._revision += 1
        old = table.objects.pop(key, None)
        if new is not None:
            table.objects[key] = new = _at(new, self._revision)
        table.history.append(_Change(self._revision, old, new))
        if len(table.history) > HISTORY:
            table.floor = table.history.popleft().revision
        self._wake()
        return new

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _watch(
        self,
        served: Served,
        selects: Callable[[Json], bool],
        params: Mapping[str, str],
        headers: Mapping[str, str],
    ) -> AsyncIterator[bytes]:
        resource, crashes = served.rules.resource, self._crashes
        table, cursor = self._tables[resource.name], int(params["resourceVersion"])
        end = asyncio.get_running_loop().time() + int(params["timeoutSeconds"])
        while crashes == self._crashes:
            if cursor < table.floor:
                yield (
                    _encode({"type": "ERROR", "object": Expired("too old resource version").status()}) + b"\n"
                )
                return
            changes, cursor, lines = table.since(cursor), self._revision, []
            for revision, old, new in changes:
                was, now = (each if each and selects(each) else None for each in (old, new))
                if shown := now or (was and _at(was, revision)):
                    kind = "DELETED" if not now else "MODIFIED" if was else "ADDED"
                    lines.append(_encode({"type": kind, "object": _shown(served, shown, headers)}) + b"\n")
            if lines:
                yield b"".join(lines)
            elif resource.id not in self._served or asyncio.get_running_loop().time() >= end:
                return
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(end):
                        await self._changed.wait()
        raise Unreachable("the fake cluster was stopped")


def _at(document: Json, revision: int) -> Json:
    return document | {"metadata": document["metadata"] | {"resourceVersion": str(revision)}}


def _shown(served: Served, document: Json, headers: Mapping[str, str]) -> Json:
    if "as=PartialObjectMetadata" in headers.get("Accept", ""):
        return {
            "apiVersion": "meta.k8s.io/v1",
            "kind": "PartialObjectMetadata",
            "metadata": document["metadata"],
        }
    return document | {"apiVersion": served.rules.resource.api_version}


def _selector(served: Served, namespace: str, params: Mapping[str, str]) -> Callable[[Json], bool]:
    labels, fields = (
        parse_labels(params.get("labelSelector", "")),
        parse_fields(params.get("fieldSelector", "")),
    )
    content_keys = {each.key for each in fields} - {"metadata.name", "metadata.namespace"}
    if unknown := content_keys - served.fields.keys():
        raise BadRequest(f"field label not supported: {min(unknown)}")

    def selects(document: Json) -> bool:
        metadata = document["metadata"]
        values = {f"metadata.{key}": metadata.get(key, "") for key in ("name", "namespace")}
        values |= {key: served.fields[key].read(_encode(document)) for key in content_keys}
        in_namespace = namespace in ("", values["metadata.namespace"])
        return in_namespace and matches(labels, metadata.get("labels", {})) and matches(fields, values)

    return selects

"""From a server's JSON to `Object`s, with real names whatever the server calls them."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from kubebraid.client.listwatch import Usual
from kubebraid.kube.fleet import CLUSTER, REMOVED
from kubebraid.kube.resources import Resource
from kubebraid.runtime.objects import HUB_VERSION, SHARED_FIELDS, Json, Object, Shared

# Replicas sort next to each other in a list and are created together, so a short memory finds them.
_REMEMBERED = 16
_NULL = Raw(b"null")
_ANNOTATIONS = SHARED_FIELDS.index("annotations")


class _Metadata(Struct, rename="camel", gc=False):
    name: str = ""
    generate_name: Raw = _NULL
    namespace: str = ""
    uid: Raw = _NULL
    resource_version: str = ""
    generation: Raw = _NULL
    creation_timestamp: Raw = _NULL
    deletion_timestamp: Raw = _NULL
    deletion_grace_period_seconds: Raw = _NULL
    labels: Raw = _NULL
    annotations: Raw = _NULL
    owner_references: Raw = _NULL
    finalizers: Raw = _NULL


class _Partial(Struct, gc=False):
    metadata: _Metadata


_decode_metadata = msgspec.json.Decoder(_Metadata).decode
_encoder = msgspec.json.Encoder()


class Reader:
    """Reads one resource from one server: a cluster, a hub's view of it, or with no `cluster` the fleet view.

    Its input is decoded as one of `item`. The objects that it makes keep no reference to that input.
    """

    def __init__(self, resource: Resource, cluster: str, *, hub: bool, whole: bool = True) -> None:
        self.item: Any = (Usual[_Metadata], dict[str, Raw]) if whole else (_Partial,)
        self._resource = resource
        self._cluster = cluster
        self._mark = HUB_VERSION if hub else ""
        self._whole = whole
        self._recent: dict[tuple[str, bytes], tuple[Shared, str]] = {}

    def version_of(self, item: Any) -> str:
        return self._metadata(item).resource_version

    def removal(self, item: Any) -> str:
        """Why a hub sent `item` as DELETED, unless it was deleted."""
        annotations = msgspec.json.decode(self._metadata(item).annotations) if self._mark else None
        return str((annotations or {}).get(REMOVED, ""))

    def decode(self, body: bytes) -> Object[Any]:
        return self.read([msgspec.json.decode(body, type=self.item[-1])])[0]

    def read(self, items: Iterable[Any]) -> list[Object[Any]]:
        # The library's hottest loop. What `encode` returns has spare capacity, so kept bytes are copies.
        objects: list[Object[Any]] = []
        whole, mark, recent = self._whole, self._mark, self._recent
        encode, encode_into, buffer = _encoder.encode, _encoder.encode_into, bytearray()
        content = None
        for item in items:
            if type(item) is Usual and item.spec and item.status:
                m, content = (
                    item.metadata,
                    b"".join((b'{"spec":', item.spec, b',"status":', item.status, b"}")),
                )
            elif type(item) is Usual:
                m = item.metadata
                encode_into(item.content(), buffer)
                content = bytes(buffer)
            elif whole:
                m = _decode_metadata(item["metadata"])
                rest = item.copy()
                del rest["metadata"]
                rest.pop("kind", None)
                rest.pop("apiVersion", None)
                encode_into(rest, buffer)
                content = bytes(buffer)
            else:
                m = item.metadata
            key = (
                m.namespace,
                encode((m.generate_name, m.labels, m.annotations, m.owner_references, m.finalizers)),
            )
            shared, suffix = recent.get(key) or self._share(key)
            own: tuple[Raw, ...] = m.uid, m.generation, m.creation_timestamp
            if m.deletion_timestamp != _NULL:
                own += m.deletion_timestamp, m.deletion_grace_period_seconds
            encode_into(own, buffer)
            name = m.name.removesuffix(suffix)
            objects.append(Object(name, mark + m.resource_version, shared, bytes(buffer), content))
        return objects

    def _metadata(self, item: Any) -> _Metadata:
        return _decode_metadata(item["metadata"]) if type(item) is dict else item.metadata

    def _share(self, key: tuple[str, bytes]) -> tuple[Shared, str]:
        """The shared part, and the suffix by which the fleet view qualified the object's name."""
        (namespace, metadata), cluster, suffix = key, self._cluster, ""
        if self._mark:
            fields = msgspec.json.decode(metadata)
            annotations = fields[_ANNOTATIONS] or {}
            annotations.pop(REMOVED, None)
            if not cluster:
                cluster = sys.intern(annotations.pop(CLUSTER))
                namespace, qualified, _ = namespace.partition("@")
                suffix = "" if qualified else f"@{cluster}"
            fields[_ANNOTATIONS] = annotations or None
            metadata = _encoder.encode(fields)
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        shared = Shared(self._resource, cluster, sys.intern(namespace), bytes(memoryview(metadata)))
        self._recent[key] = shared, suffix
        return shared, suffix


def transformed(original: Object[Any], transform: Callable[[Json], Json]) -> Object[Any]:
    """What `transform` makes of an object, which keeps its identity whatever that is."""
    document = transform(original.value)
    if not isinstance(document, dict):
        raise TypeError(f"a transform must return a dict, not {type(document).__name__}")
    reader = Reader(original.resource, original.cluster, hub=False)
    result = reader.decode(_encoder.encode({"metadata": {}} | document))
    shared = original._shared
    if result._shared.metadata != shared.metadata:
        shared = replace(shared, metadata=result._shared.metadata)
    content = None if original._content is None else result._content
    return replace(original, _shared=replace(shared, transformed=True), _content=content)

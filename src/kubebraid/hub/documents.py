"""Objects without their identity: taking it off on the way in, and putting one on for each view.

A document is an object's JSON less `apiVersion`, `kind`, name, namespace and resourceVersion. It begins
with its metadata, and that with its annotations, so serving it is a formatted head plus stored bytes.
A key is `cluster/namespace/name`, which sorts as an API server's lists do.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import starmap
from typing import Any, cast
from zlib import crc32

import msgspec
from msgspec import Raw

from kubebraid.client.listwatch import Usual
from kubebraid.hub.config import EVERY_ITEM, SECRETS, Rule, parse_path
from kubebraid.kube.fields import Field, selectable_fields
from kubebraid.kube.fleet import CLUSTER, REDACTED, REMOVED, Removal
from kubebraid.kube.nesting import flattened
from kubebraid.kube.resources import Resource

Item = dict[str, Raw]  # an object, parsed one level deep
Received = Usual[Item] | Item
RECEIVED = (Usual[Item], Item)

# Stored terms follow this table, so changing it changes the store's format.
INDEXED_FIELDS = {
    "pods": ("spec.nodeName", "status.phase"),
    "events": ("involvedObject.name", "involvedObject.uid"),
}
# Annotations in which tools keep a copy of a Secret's values.
_SECRET_COPIES = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
    "openshift.io/token-secret.value",
)

_METADATA = b'{"metadata":{'
_ANNOTATIONS = _METADATA + b'"annotations":{'
_EMPTY = Raw(b'""')

_encode = msgspec.json.Encoder().encode
_shallow = msgspec.json.Decoder(Item).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_text = msgspec.json.Decoder(str).decode
_strings = msgspec.json.Decoder(dict[str, str] | None).decode


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Identified(msgspec.Struct, gc=False):
    """An object of which only the identity is parsed."""

    metadata: _Metadata


class _Labels(msgspec.Struct, gc=False):
    labels: dict[str, str] | None = None


class _Labelled(msgspec.Struct, gc=False):
    metadata: _Labels


class _Head(msgspec.Struct, gc=False):
    metadata: Raw


_labelled = msgspec.json.Decoder(_Labelled).decode
_head = msgspec.json.Decoder(_Head).decode


class Observation(msgspec.Struct, gc=False):
    """An object as a member has it now."""

    key: str
    document: bytes
    uid: str = ""
    origin: str = ""
    terms: list[int] = []


class Absence(msgspec.Struct, gc=False):
    """An object is gone: deleted, unless `removal` says otherwise."""

    key: str
    removal: Removal | None = None
    size: int = 0  # of its stored body, if known, which deleting it has to load


def _metadata(item: Received) -> Item:
    """Parsed one level deep, in place, since two thirds of it may be managedFields to skip over."""
    if isinstance(item, Usual):
        return item.metadata
    opened: dict[str, Any] = item
    if type(metadata := opened.get("metadata", _EMPTY)) is Raw:
        metadata = opened["metadata"] = _shallow(metadata)
    return cast(Item, metadata)


def version_of(item: Received) -> str:
    return _text(_metadata(item)["resourceVersion"])


def label_term(key: str, value: str) -> int:
    """Terms are hashes. Two that collide only make a scan read a few objects more."""
    return crc32(f"{key}={value}".encode()) >> 1


def field_term(path: str, value: str) -> int:
    return label_term(f".{path}", value)


class Intake:
    """Turns one cluster's objects into observations. Raises ValueError for one that is malformed."""

    def __init__(self, resource: Resource, rule: Rule, cluster: str) -> None:
        self._cluster = cluster
        self._metadata_only = rule.metadata_only
        self._keep_managed_fields = rule.keep_managed_fields
        self._redact = resource.name == SECRETS and not rule.secret_values
        self._pruned = [parse_path(path) for path in rule.prune]
        fields = selectable_fields(resource)
        indexed = INDEXED_FIELDS.get(resource.name, ())
        self._indexed = [(path, path.partition(".")[0], fields[path].read) for path in indexed]

    def key_of(self, item: Received) -> str:
        metadata = _metadata(item)
        name, namespace = _text(metadata.get("name", _EMPTY)), _text(metadata.get("namespace", _EMPTY))
        if not name or "/" in name or "/" in namespace:
            raise ValueError(f"{name!r} in {namespace!r} is not a valid name")
        return f"{self._cluster}/{namespace}/{name}"

    def observe(self, item: Received) -> Observation:
        """Uses up `item`."""
        key, metadata = self.key_of(item), _metadata(item)
        origin = _text(metadata.pop("resourceVersion", _EMPTY))
        del metadata["name"]
        metadata.pop("namespace", None)
        if not self._keep_managed_fields:
            metadata.pop("managedFields", None)

        content = {"metadata": _EMPTY}
        if isinstance(item, Usual) and not self._metadata_only:
            content |= item.content()
        elif isinstance(item, dict) and not self._metadata_only:
            content |= {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
        for path in self._pruned:
            _prune(*((metadata, path[1:]) if path[0] == "metadata" else (content, path)))

        annotations = _strings(metadata.pop("annotations", b"null")) or {}
        annotations.pop(CLUSTER, None)  # an object cannot speak for the hub
        annotations.pop(REMOVED, None)
        if self._redact:
            _redact(content, annotations)
        uid = metadata.setdefault("uid", _EMPTY)  # so a head is always followed by a member
        whole: dict[str, Any] = content
        whole["metadata"] = {"annotations": annotations, **metadata} if annotations else metadata
        document = _encode(whole)

        labels = _strings(metadata.get("labels", b"null")) or {}
        terms = list(starmap(label_term, labels.items()))
        for field, part, read in self._indexed:  # each is read from its own part, not from the whole
            terms.append(field_term(field, read(_encode({part: content.get(part)}))))
        return Observation(key, document, _text(uid), origin, terms)


def _prune(parent: Item, path: tuple[str, ...]) -> None:
    key, rest = path[0], path[1:]
    if not rest:
        parent.pop(key, None)
    elif key in parent:
        parent[key] = _without(parent[key], rest)


def _without(value: Raw, path: tuple[str, ...]) -> Raw:
    with suppress(
        msgspec.ValidationError
    ):  # where the path does not fit the object, there is nothing to prune
        if path[0] == EVERY_ITEM:
            return Raw(_encode([_without(item, path[1:]) for item in _items(value)]))
        _prune(parent := _shallow(value), path)
        return Raw(_encode(parent))
    return value


def _redact(content: Item, annotations: dict[str, str]) -> None:
    for field in "data", "stringData":
        if field in content:
            content[field] = Raw(_encode(dict.fromkeys(_strings(content[field]) or (), "")))
    for key in _SECRET_COPIES:
        annotations.pop(key, None)
    annotations[REDACTED] = "true"


def _annotated(head: bytes, annotation: bytes, document: bytes) -> bytes:
    if document.startswith(_ANNOTATIONS):
        return b'%b"annotations":{%b,%b' % (head, annotation, document[len(_ANNOTATIONS) :])
    return b'%b"annotations":{%b},%b' % (head, annotation, document[len(_METADATA) :])


def marked(document: bytes, removal: Removal) -> bytes:
    return _annotated(_METADATA, _encode({REMOVED: removal})[1:-1], document)


def metadata_of(document: bytes) -> bytes:
    return b'{"metadata":%b}' % _head(document).metadata


class Spelling(Enum):
    """Where the cluster's name goes."""

    PLAIN = "nowhere"
    NAMESPACE = "shop@prod, or on the name where there is no namespace"
    NAME = "web@prod"

    __hash__ = object.__hash__  # Enum's own is written in Python


Dresser = Callable[[str, int, bytes], bytes]  # key, revision, document → object


def dresser(spelling: Spelling, api_version: str = "", kind: str = "") -> Dresser:
    """Gives documents their identity. Without a kind they look like the items of a built-in list."""
    opening = b'{"kind":%b,"apiVersion":%b,' % (_encode(kind), _encode(api_version)) if kind else b"{"
    opening = opening.replace(b"%", b"%%") + b'"metadata":{"name":"%b",'
    cluster_scoped = opening + b'"resourceVersion":"%d",'
    namespaced = opening + b'"namespace":"%b","resourceVersion":"%d",'
    annotation = _encode(CLUSTER) + b':"%b"'
    plain, on_name = spelling is Spelling.PLAIN, spelling is Spelling.NAME

    def dress(key: str, revision: int, document: bytes) -> bytes:
        cluster, namespace, name = _encode(key)[1:-1].split(b"/")
        if not plain:
            if on_name or not namespace:
                name += b"@" + cluster
            else:
                namespace += b"@" + cluster
        head = namespaced % (name, namespace, revision) if namespace else cluster_scoped % (name, revision)
        return (
            head + document[len(_METADATA) :] if plain else _annotated(head, annotation % cluster, document)
        )

    return dress


class Content:
    """A document whose labels and fields are parsed when first asked for, and only once."""

    __slots__ = ("_fields", "_labels", "document")

    def __init__(self, document: bytes) -> None:
        self.document = document
        self._labels: Mapping[str, str] | None = None
        self._fields: dict[Field, str] = {}

    def labels(self) -> Mapping[str, str]:
        if self._labels is None:
            try:
                self._labels = _labelled(self.document).metadata.labels or {}
            except RecursionError:  # it was within the limit where it came in, on a shallower stack
                self._labels = _labelled(flattened(self.document)).metadata.labels or {}
        return self._labels

    def field(self, field: Field) -> str:
        if field not in self._fields:
            self._fields[field] = field.read(self.document)
        return self._fields[field]

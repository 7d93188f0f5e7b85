"""Objects that stay compact bytes until someone reads them."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from kubebraid.kube.fleet import REDACTED
from kubebraid.kube.refs import Ref
from kubebraid.kube.resources import Resource
from kubebraid.runtime.errors import Incomplete

T = TypeVar("T", covariant=True)
Json = dict[str, Any]

# Starts every resourceVersion that a hub issued, so that no cluster can take it for one of its own.
HUB_VERSION = "hub:"

# An object's metadata is kept as two JSON arrays, in these orders. Only one that is being deleted has
# the last two fields.
SHARED_FIELDS = ("generateName", "labels", "annotations", "ownerReferences", "finalizers")
OWN_FIELDS = ("uid", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")

_decode = msgspec.json.Decoder().decode
_split_array = msgspec.json.Decoder(list[Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


class Owner(Struct, frozen=True, rename="camel"):
    """One of an object's `ownerReferences`."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class Shared(Struct, frozen=True, gc=False):
    """What the replicas of a workload have in common, and keep one copy of."""

    resource: Resource
    cluster: str
    namespace: str
    metadata: bytes
    transformed: bool = False


class Object(Struct, Generic[T], frozen=True, gc=False):
    """One version of one object, without `managedFields`. It never changes: each read decodes a new value."""

    name: str
    resource_version: str
    _shared: Shared
    _own: bytes
    _content: bytes | None = None  # a JSON object of all but apiVersion, kind and metadata
    _type: Any = Any

    def __repr__(self) -> str:
        return f"<{self.resource.kind} {self.ref} at {self.resource_version}>"

    @property
    def ref(self) -> Ref:
        return Ref(self._shared.cluster, self._shared.namespace, self.name)

    @property
    def cluster(self) -> str:
        return self._shared.cluster

    @property
    def namespace(self) -> str:
        return self._shared.namespace

    @property
    def resource(self) -> Resource:
        return self._shared.resource

    @property
    def uid(self) -> str:
        return _decode(self._own)[0] or ""

    @property
    def generation(self) -> int:
        return _decode(self._own)[1] or 0

    @property
    def deleting(self) -> bool:
        """Whether it has a `deletionTimestamp`."""
        return len(_decode(self._own)) == len(OWN_FIELDS)

    @property
    def labels(self) -> Mapping[str, str]:
        return self._shared_field("labels") or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        return self._shared_field("annotations") or {}

    @property
    def owners(self) -> tuple[Owner, ...]:
        return msgspec.convert(self._shared_field("ownerReferences") or (), tuple[Owner, ...])

    @property
    def finalizers(self) -> tuple[str, ...]:
        return tuple(self._shared_field("finalizers") or ())

    @property
    def metadata(self) -> Json:
        values = [*_decode(self._shared.metadata), *_decode(self._own)]
        fields: Json = {
            "name": self.name,
            "namespace": self.namespace,
            "resourceVersion": self.resource_version,
        }
        fields.update(zip(SHARED_FIELDS + OWN_FIELDS, values, strict=False))
        return {key: value for key, value in fields.items() if value or value == 0}

    @property
    def value(self) -> T:
        """The object as the informer's `type`, or else as a dict. Raises `msgspec.ValidationError`."""
        value = msgspec.json.decode(self._encode(), type=self._type)
        return cast(T, Draft(value, self.ref, self._lack) if self._lack and type(value) is dict else value)

    def __getitem__(self, key: str) -> Any:
        """A top-level field, such as `spec`."""
        if key in ("apiVersion", "kind", "metadata"):
            return self._head()[key]
        if self._content is None:
            raise Incomplete(f"{self!r} holds only metadata: `fetch` gives its {key}")
        return _decode(_split_object(self._content)[key])

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def edit(self) -> "Draft":
        """The whole object as a dict to change and write back, to its own cluster only."""
        if REDACTED in self.annotations:
            raise Incomplete(f"the hub blanked the values of {self!r}: read it from its cluster")
        draft = Draft(_decode(self._encode()), self.ref, self._lack)
        draft.require_whole()
        return draft

    def copy(self) -> Json:
        """A new object for any cluster: the same name, labels, annotations and content, without status."""
        document = {key: value for key, value in self.edit().items() if key != "status"}
        kept = ("name", "namespace", "labels", "annotations")
        return document | {"metadata": {k: v for k, v in document["metadata"].items() if k in kept}}

    @property
    def _lack(self) -> str:
        if self._content is None:
            return "holds only metadata"
        return "was transformed" if self._shared.transformed else ""

    def _shared_field(self, name: str) -> Any:
        return _decode(_split_array(self._shared.metadata)[SHARED_FIELDS.index(name)])

    def _head(self) -> Json:
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": self.metadata,
        }

    def _encode(self) -> bytes:
        head, content = msgspec.json.encode(self._head()), self._content or b"{}"
        return head if content == b"{}" else b"%b,%b" % (head[:-1], content[1:])


class Draft(dict[str, Any]):
    """An object being edited. Only the client of the cluster it came from accepts it."""

    def __init__(self, content: Mapping[str, Any], origin: Ref, lack: str) -> None:
        super().__init__(content)
        self.origin = origin
        self._lack = lack

    def __or__(self, other: Any) -> "Draft":  # type: ignore[override]
        return Draft({**self, **other}, self.origin, self._lack)

    def copy(self) -> "Draft":
        return self | {}

    def require_whole(self) -> None:
        if self._lack:
            raise Incomplete(
                f"{self.origin} {self._lack}, so writing it would erase the rest: `fetch` it, or patch"
            )


def is_older(one: Object[Any], other: Object[Any]) -> bool:
    """Whether `one` is known to precede `other`. Both must come from the same server."""
    first, second = (each.resource_version.removeprefix(HUB_VERSION) for each in (one, other))
    return first.isdecimal() and second.isdecimal() and int(first) < int(second)

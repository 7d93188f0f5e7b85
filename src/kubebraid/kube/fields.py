"""Reading single fields from an object's JSON, and the fields that selectors may name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import msgspec

from kubebraid.kube.jsonpath import as_text
from kubebraid.kube.resources import Resource

# Paths come from clusters' CRDs, so neither their number nor their length is ours to choose.
_CACHED_DECODERS = 1024
_DEEPEST_PROJECTION = 8

# What msgspec raises for malformed JSON, for invalid UTF-8, and for nesting deeper than the stack.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def projection(paths: Iterable[Sequence[str]]) -> Callable[[bytes], dict[str, Any]]:
    """A decoder that builds what lies on or under `paths`, which run through lists, and may skip the rest.

    It never raises: what is not a JSON object reads as an empty one.
    """
    return _projection(frozenset(tuple(path[:_DEEPEST_PROJECTION]) for path in paths))


@lru_cache(_CACHED_DECODERS)
def _projection(paths: frozenset[tuple[str, ...]]) -> Callable[[bytes], dict[str, Any]]:
    decode_whole = msgspec.json.Decoder(dict[str, Any]).decode
    decode_part = decode_whole if () in paths else msgspec.json.Decoder(_shape(paths)).decode

    def decode(document: bytes) -> dict[str, Any]:
        try:
            try:
                return decode_part(document)
            except msgspec.ValidationError:  # one path ran into a scalar, which must not hide the others
                return decode_whole(document)
        except UNREADABLE:
            return {}

    return decode


def _shape(paths: Iterable[tuple[str, ...]]) -> Any:
    below: dict[str, list[tuple[str, ...]]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    members: dict[str, Any] = {}
    for key, rests in below.items():
        if () in rests:
            members[key] = Any
        else:
            inner = _shape(rests)
            members[key] = inner | list[inner] | None  # type: ignore[valid-type]
    return TypedDict("Shape", members, total=False)  # type: ignore[operator]


def path_reader(path: Sequence[str]) -> Callable[[bytes], str]:
    """Reads the string, number or boolean at `path` as text. Anything else, or nothing, reads as ""."""
    return _path_reader(tuple(path))


@lru_cache(_CACHED_DECODERS)
def _path_reader(path: tuple[str, ...]) -> Callable[[bytes], str]:
    decode = projection([path])

    def read(document: bytes) -> str:
        value: Any = decode(document)
        try:
            for key in path:
                value = value[key]
        except (KeyError, TypeError):
            return ""
        if isinstance(value, str):
            return value
        return as_text(value) if isinstance(value, int | float) else ""

    return read


class Field(NamedTuple):
    """A field that selectors may name. `read` gives what an API server compares with, and never raises."""

    read: Callable[[bytes], str]
    verbatim: bool  # whether a value other than "" is always one of the document's JSON strings


class _Source(NamedTuple):
    """A built-in field's value is the first that is set among `paths`, or else the zero of its Go type."""

    paths: tuple[str, ...]
    zero: str = ""


def _strings(*paths: str) -> dict[str, _Source]:
    return {path: _Source((path,)) for path in paths}


def _reference(key: str) -> dict[str, _Source]:
    parts = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
    return _strings(*(f"{key}.{part}" for part in parts))


_BUILT_IN: dict[str, dict[str, _Source]] = {
    "pods": {
        **_strings("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName"),
        **_strings("status.phase", "status.podIP", "status.nominatedNodeName"),
        "spec.host": _Source(("spec.nodeName",)),
        "spec.hostNetwork": _Source(("spec.hostNetwork",), "false"),
        "status.podIPs": _Source(()),  # API servers accept it, and never fill it in
    },
    "nodes": {"spec.unschedulable": _Source(("spec.unschedulable",), "false")},
    "namespaces": _strings("status.phase"),
    "replicationcontrollers": {"status.replicas": _Source(("status.replicas",), "0")},
    "secrets": _strings("type"),
    "services": _strings("spec.clusterIP", "spec.type"),
    "events": {
        **_reference("involvedObject"),
        **_strings("reason", "reportingComponent", "type"),
        "source": _Source(("source.component", "reportingComponent")),
    },
    "events.events.k8s.io": {**_reference("regarding"), **_strings("reason", "reportingController", "type")},
    "jobs.batch": {"status.successful": _Source(("status.succeeded",), "0")},
    "certificatesigningrequests.certificates.k8s.io": _strings("spec.signerName"),
    "clustertrustbundles.certificates.k8s.io": _strings("spec.signerName"),
    "resourceslices.resource.k8s.io": _strings("spec.nodeName", "spec.driver"),
}


def _field(source: _Source) -> Field:
    readers = [path_reader(path.split(".")) for path in source.paths]
    if len(readers) == 1 and not source.zero:
        return Field(readers[0], verbatim=True)

    def read(document: bytes) -> str:
        for reader in readers:
            if value := reader(document):
                return value
        return source.zero

    return Field(read, verbatim=not source.zero)


def selectable_fields(resource: Resource, custom_paths: Sequence[str] = ()) -> Mapping[str, Field]:
    """The fields that an API server selects `resource` by, besides `metadata.name` and `metadata.namespace`.

    `custom_paths` are the `jsonPath`s of a CRD version's `selectableFields`.
    """
    return _selectable_fields(resource.name, tuple(custom_paths))


@lru_cache(_CACHED_DECODERS)
def _selectable_fields(resource: str, custom_paths: tuple[str, ...]) -> Mapping[str, Field]:
    fields = {name: _field(source) for name, source in _BUILT_IN.get(resource, {}).items()}
    for path in custom_paths:
        name = path.removeprefix(".")
        fields[name] = Field(path_reader(name.split(".")), verbatim=False)  # it may be a number or a boolean
    return fields

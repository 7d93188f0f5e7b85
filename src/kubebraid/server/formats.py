"""The forms an answer can take: objects, their metadata, or a Table."""

import time
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from kubebraid.hub.documents import Dresser, Spelling, dresser, metadata_of
from kubebraid.kube.fleet import MEMBERS
from kubebraid.kube.resources import Resource
from kubebraid.kube.status import BadRequest, NotAcceptable
from kubebraid.server.printers import METADATA_PRINTER, Printer, printer_for
from kubebraid.server.views import View

TABLE, METADATA, METADATA_LIST = "Table", "PartialObjectMetadata", "PartialObjectMetadataList"

_CLUSTER_COLUMN = {
    "name": "Cluster", "type": "string", "format": "", "description": "The object's cluster.", "priority": 0,
}  # fmt: skip
_MEMBER_COLUMNS: list[dict[str, Any]] = [
    {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'},
    {"name": "Synced", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Synced")].status'},
    {"name": "Version", "type": "string", "jsonPath": ".status.kubernetesVersion"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Context", "type": "string", "jsonPath": ".spec.context", "priority": 1},
    {"name": "Server", "type": "string", "jsonPath": ".spec.server", "priority": 1},
    {"name": "Problem", "type": "string", "jsonPath": '.status.conditions[?(@.status=="False")].message'},
]

_encode = msgspec.json.Encoder().encode
_dresser = lru_cache(maxsize=4096)(dresser)


class MediaType(NamedTuple):
    """The parameters of an acceptable JSON media type. All are empty for plain JSON."""

    kind: str
    group: str
    version: str


@lru_cache(maxsize=256)
def acceptable(header: str) -> tuple[MediaType, ...]:
    """The JSON types of an Accept header, most wanted first."""
    ranked = []
    for clause in (header or "*/*").split(","):
        media, *rest = (part.strip() for part in clause.split(";"))
        if media in ("application/json", "application/*", "*/*"):
            given = {name: value for name, _, value in (part.partition("=") for part in rest)}
            quality = given.get("q", "1").rstrip("0").rstrip(".")  # these sort as text
            ranked.append((quality, MediaType(given.get("as", ""), given.get("g", ""), given.get("v", ""))))
    return tuple(media for _, media in sorted(ranked, key=lambda pair: pair[0], reverse=True))


class Format:
    """Plain objects. Formats with equal keys give equal bytes, which watchers then share."""

    whole = True  # whether it shows more than metadata

    def __init__(self, spelling: Spelling, api_version: str, kind: str, bare_items: bool = False) -> None:
        self.key: tuple[object, ...] = (spelling.name, api_version, kind)
        self.single: Dresser = _dresser(spelling, api_version, kind)
        self.item: Dresser = _dresser(spelling) if bare_items else self.single
        self.event = self.single  # an object in a watch, after the first
        self._type = {"kind": kind, "apiVersion": api_version}

    def opening(self) -> bytes:
        """A list up to its first item. Its metadata comes last, when `continue` is known."""
        return _encode(self._type | {"kind": f"{self._type['kind']}List"})[:-1] + b',"items":['

    @staticmethod
    def closing(revision: int | str, token: str = "") -> bytes:
        return b'],"metadata":%b}' % _encode(
            {"resourceVersion": str(revision)} | ({"continue": token} if token else {})
        )

    def bookmark(self, revision: int, annotations: dict[str, str]) -> bytes:
        metadata = {"resourceVersion": str(revision)} | ({"annotations": annotations} if annotations else {})
        return _encode({**self._type, "metadata": metadata})


class MetadataFormat(Format):
    whole = False

    def __init__(self, spelling: Spelling, api_version: str) -> None:
        super().__init__(spelling, api_version, METADATA)
        dress = self.single
        self.single = self.item = self.event = lambda key, revision, document: dress(
            key, revision, metadata_of(document)
        )


class TableFormat(Format):
    def __init__(self, view: View, api_version: str, include: str) -> None:
        super().__init__(view.spelling, api_version, TABLE)
        resource = view.journal.resource
        self._printer, custom = _printer(view)
        self._spelling = view.spelling
        self._complete = _dresser(Spelling.PLAIN, resource.api_version, resource.kind) if custom else None
        match include:
            case "" | "Metadata":
                self._object: Dresser = MetadataFormat(view.spelling, api_version).single
            case "Object":
                self._object = _dresser(view.spelling, resource.api_version, resource.kind)
            case "None":
                self._object = lambda *_: b"null"
            case _:
                raise BadRequest(f"includeObject must be Metadata, Object, None or empty, not {include!r}")
        columns = [*self._printer.columns]
        self._cluster_at = int(columns[0]["format"] == "name")  # scripts expect the name first
        if view.spelling is not Spelling.PLAIN:
            columns.insert(self._cluster_at, _CLUSTER_COLUMN)
        self._opening, self._headless = (
            _encode({**self._type, "columnDefinitions": each})[:-1] + b',"rows":[' for each in (columns, None)
        )
        self.key = (*self.key, include, self._opening)
        self.item = self._row
        self.single = lambda *found: self._opening + self._row(*found) + self.closing(found[1])
        self.event = lambda *found: self._headless + self._row(*found) + self.closing(found[1])

    def opening(self) -> bytes:
        return self._opening

    def bookmark(self, revision: int, annotations: dict[str, str]) -> bytes:
        """A row for an empty object, since annotations can ride on nothing else."""
        stub = MetadataFormat(self._spelling, self._type["apiVersion"]).bookmark(revision, annotations)
        cells, _ = self._printer.row(b"{}", "", time.time())
        if self._spelling is not Spelling.PLAIN:
            cells.insert(self._cluster_at, "")
        return b'%b{"cells":%b,"object":%b}%b' % (
            self._headless,
            _encode(cells),
            stub,
            self.closing(revision),
        )

    def _row(self, key: str, revision: int, document: bytes) -> bytes:
        cluster, namespace, name = key.split("/")
        fleet = self._spelling is not Spelling.PLAIN
        if fleet and (self._spelling is Spelling.NAME or not namespace):
            name = f"{name}@{cluster}"
        source = self._complete(key, revision, document) if self._complete else document
        cells, conditions = self._printer.row(source, name, time.time())
        if fleet:
            cells.insert(self._cluster_at, cluster)
        extra = b'"conditions":%b,' % _encode(conditions) if conditions else b""
        return b'{"cells":%b,%b"object":%b}' % (_encode(cells), extra, self._object(key, revision, document))


def _printer(view: View) -> tuple[Printer, bool]:
    """The printer, and whether it is a CRD's, whose paths may name any part of the object."""
    journal = view.journal
    if journal.name == MEMBERS.id:
        return printer_for(MEMBERS, _MEMBER_COLUMNS), True
    if journal.rule.metadata_only:
        return METADATA_PRINTER, False
    if journal.resource.built_in:
        return printer_for(journal.resource, None), False
    definition = journal.definition(view.clusters)
    return printer_for(journal.resource, definition.additional_printer_columns if definition else []), True


@lru_cache(maxsize=4096)
def _plain(spelling: Spelling, resource: Resource) -> Format:
    return Format(spelling, resource.api_version, resource.kind, bare_items=resource.built_in)


def negotiate(view: View, accept: str, include: str, listing: bool) -> Format:
    resource = view.journal.resource
    for kind, group, version in acceptable(accept):
        if not kind:
            return _plain(view.spelling, resource)
        if group == "meta.k8s.io" and version in ("v1", "v1beta1"):
            if kind == TABLE:
                return TableFormat(view, f"{group}/{version}", include)
            if kind == (METADATA_LIST if listing else METADATA):
                return MetadataFormat(view.spelling, f"{group}/{version}")
            if kind in (METADATA, METADATA_LIST):
                raise NotAcceptable(
                    f"you requested {kind}, but the answer is {'a' if listing else 'no'} list"
                )
    raise NotAcceptable("only application/json is served: as objects, as a Table or as PartialObjectMetadata")

"""What an API server makes of a write: identity, preconditions, generation, status and finalizers.

Each function maps the stored object and a request to the object to store, and changes neither. The caller
skips a result that is the `same` as before, assigns the resourceVersion, and removes what `is_finished`.
"""

import random
import re
import uuid
from dataclasses import dataclass
from typing import Any

import msgspec

from kubebraid.kube import ownership
from kubebraid.kube.ownership import Json, Manager
from kubebraid.kube.patches import ListKeys, json_patch, merge_patch, same, strategic_patch
from kubebraid.kube.resources import Resource
from kubebraid.kube.selectors import is_label_key, is_label_value
from kubebraid.kube.status import ApiError, BadRequest, Conflict, Invalid, NotFound

_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_NAME_LENGTH = 253
_MAX_GENERATED_PREFIX = 58
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_SET_BY_SERVER = (
    "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
    "deletionGracePeriodSeconds", "managedFields",
)  # fmt: skip
_METADATA_LISTS = {("metadata", "finalizers"): (), ("metadata", "ownerReferences"): ("uid",)}
_PROPAGATION_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}


class _Metadata(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Json] = []
    finalizers: list[str] = []
    managed_fields: list[Json] = []


@dataclass(frozen=True)
class Rules:
    """How one resource takes writes. A custom one has no strategic patch and no unconditional update."""

    resource: Resource
    content_lists: ListKeys
    custom: bool = True
    has_generation: bool = True

    def list_keys(self, path: tuple[str, ...]) -> tuple[str, ...] | None:
        return _METADATA_LISTS[path] if path in _METADATA_LISTS else self.content_lists(path)

    def failure(self, kind: type[ApiError], name: str, what: str) -> ApiError:
        details = {"name": name, "group": self.resource.group, "kind": self.resource.plural}
        return kind(f'{self.resource.name} "{name}" {what}', {k: v for k, v in details.items() if v})


@dataclass(frozen=True)
class Request:
    """What the URL says of a write, and when it came, in RFC 3339."""

    namespace: str
    name: str
    manager: str
    now: str
    subresource: str = ""


def create(rules: Rules, body: Any, request: Request) -> Json:
    new = _read(rules, body, request)
    metadata = new["metadata"]
    if metadata.get("resourceVersion"):
        raise ApiError("resourceVersion should not be set on objects to be created")
    if "name" not in metadata and (prefix := metadata.get("generateName")):
        metadata["name"] = prefix[:_MAX_GENERATED_PREFIX] + "".join(random.choices(_NAME_LETTERS, k=5))
    return _record(rules, {}, _born(rules, _writable(rules, {}, new, request), request), request)


def update(rules: Rules, old: Json, body: Any, request: Request) -> Json:
    new = _read(rules, body, request)
    _require(rules, old, new["metadata"].get("uid"), None)
    if rules.custom and "resourceVersion" not in new["metadata"]:
        raise _invalid(rules, request.name, "metadata.resourceVersion must be specified for an update")
    return _record(rules, old, _succeed(rules, old, new, request), request)


def check_patch_kind(rules: Rules, kind: str) -> None:
    """A server does this before it looks for the object."""
    if kind not in ("json", "merge", "apply") and (kind != "strategic" or rules.custom):
        error = ApiError(f"{rules.resource.name} take no {kind} patch")
        error.code, error.reason = 415, "UnsupportedMediaType"
        raise error


def patch(rules: Rules, old: Json, kind: str, changes: Any, request: Request) -> Json:
    """`kind` is `json`, `merge` or `strategic`."""
    check_patch_kind(rules, kind)
    if kind == "json":
        patched = json_patch(old, changes)
    elif kind == "merge":
        patched = merge_patch(old, changes)
    else:
        patched = strategic_patch(old, changes, rules.list_keys)
    return _record(rules, old, _succeed(rules, old, _read(rules, patched, request), request), request)


def apply(rules: Rules, old: Json | None, body: Any, force: bool, request: Request) -> Json:
    """Server-side apply, which creates the object if there is none."""
    wanted = _read(rules, body, request)
    if "managedFields" in wanted["metadata"]:
        raise BadRequest("metadata.managedFields must be nil")
    if old is None and request.subresource:
        raise rules.failure(NotFound, request.name, "not found")
    if old is None and "uid" in wanted["metadata"]:
        raise rules.failure(Conflict, request.name, "does not exist, so it does not have the given uid")
    # An empty past leaves exactly the part of `wanted` that this request may write.
    blank = {key: wanted[key] for key in ("apiVersion", "kind")} | {"metadata": _identity(wanted)}
    manager = Manager(request.manager, "Apply", request.subresource)
    writable = _writable(rules, blank, wanted, request)
    merged = ownership.apply(old or blank, writable, manager, force, rules.list_keys, request.now)
    new = _read(rules, merged, request)
    result = _born(rules, new, request) if old is None else _succeed(rules, old, new, request)
    return _with_metadata(result, managedFields=merged["metadata"]["managedFields"])


def delete(rules: Rules, old: Json, options: Json, now: str) -> Json:
    """The object marked for deletion. Unless finalizers hold it, that `is_finished`."""
    conditions, metadata = options.get("preconditions") or {}, old["metadata"]
    _require(rules, old, conditions.get("uid"), conditions.get("resourceVersion"))
    finalizers = metadata.get("finalizers", [])
    if policy := options.get("propagationPolicy"):
        needed = _PROPAGATION_FINALIZERS.get(policy)
        finalizers = [f for f in finalizers if f == needed or f not in _PROPAGATION_FINALIZERS.values()]
        finalizers += [needed] if needed and needed not in finalizers else []
    if "deletionTimestamp" in metadata:
        return _with_metadata(old, finalizers=finalizers)
    generation = metadata["generation"] + 1 if "generation" in metadata else None
    return _with_metadata(
        old, finalizers=finalizers, deletionTimestamp=now, deletionGracePeriodSeconds=0, generation=generation
    )


def is_finished(document: Json) -> bool:
    return "deletionTimestamp" in document["metadata"] and not document["metadata"].get("finalizers")


def _read(rules: Rules, body: Any, request: Request) -> Json:
    """`body` with its metadata checked against the URL, and cleared of empty and unknown fields."""
    resource = rules.resource
    if not isinstance(body, dict):
        raise BadRequest(f"a {resource.kind} must be a JSON object")
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    for key, expected in head.items():
        if body.get(key, expected) != expected:
            raise BadRequest(f"the {key} {body[key]!r} does not match the URL's {expected!r}")
    try:
        given = merge_patch({}, body.get("metadata") or {})
        metadata = msgspec.to_builtins(msgspec.convert(given, _Metadata))
    except msgspec.ValidationError as error:
        raise BadRequest(f"the metadata of a {resource.kind} cannot be read: {error}") from None
    if not resource.namespaced:
        metadata.pop("namespace", None)
    for key, expected in ("namespace", request.namespace), ("name", request.name):
        if expected and metadata.setdefault(key, expected) != expected:
            raise BadRequest(f"the {key} {metadata[key]!r} does not match the URL's {expected!r}")
    if not rules.custom:  # Go leaves out an empty map, such as `data`, but not an empty struct
        body = {key: value for key, value in body.items() if value != {} or key in ("spec", "status")}
    return {**head, **body, "metadata": metadata}


def _identity(document: Json) -> Json:
    kept = ("name", "namespace", "uid", "resourceVersion")
    return {key: value for key, value in document["metadata"].items() if key in kept}


def _writable(rules: Rules, old: Json, new: Json, request: Request) -> Json:
    """`new`, with what this request cannot write taken from `old`."""
    if "status" not in rules.resource.subresources:
        return new
    rest, status = (old, new) if request.subresource == "status" else (new, old)
    content = {key: value for key, value in rest.items() if key != "status"}
    return content | ({"status": status["status"]} if status.get("status") is not None else {})


def _born(rules: Rules, new: Json, request: Request) -> Json:
    name = new["metadata"].get("name", "")
    # Roles and their bindings take any name that fits in a URL.
    lenient = rules.resource.group == "rbac.authorization.k8s.io" and name and not {*name} & {*"/%"}
    if len(name) > _MAX_NAME_LENGTH or not (lenient or _SUBDOMAIN.fullmatch(name)):
        raise _invalid(rules, name, "metadata.name must be a lowercase RFC 1123 subdomain")
    _check_labels(rules, new)
    generation = 1 if rules.has_generation else None
    return _with_metadata(
        new, uid=str(uuid.uuid4()), creationTimestamp=request.now, generation=generation, resourceVersion=None
    )


def _succeed(rules: Rules, old: Json, new: Json, request: Request) -> Json:
    before, asked = old["metadata"], new["metadata"]
    _require(rules, old, None, asked.get("resourceVersion"))
    new = _writable(rules, old, new, request)
    if new["metadata"].get("uid", before["uid"]) != before["uid"]:
        raise _invalid(rules, request.name, "metadata.uid is immutable")
    added = {*new["metadata"].get("finalizers", ())} - {*before.get("finalizers", ())}
    if added and "deletionTimestamp" in before:
        raise _invalid(rules, request.name, "no new finalizers can be added if the object is being deleted")
    _check_labels(rules, new)
    kept = {key: before.get(key) for key in _SET_BY_SERVER}
    ignored = {"metadata": None} | ({"status": None} if "status" in rules.resource.subresources else {})
    if rules.has_generation and not same(old | ignored, new | ignored):
        kept["generation"] += 1
    return _with_metadata(new, **kept)


def _record(rules: Rules, old: Json, new: Json, request: Request) -> Json:
    manager = Manager(request.manager, "Update", request.subresource)
    return _with_metadata(
        new, managedFields=ownership.record_update(old, new, manager, rules.list_keys, request.now)
    )


def _require(rules: Rules, old: Json, uid: str | None, version: str | None) -> None:
    metadata = old["metadata"]
    if uid is not None and uid != metadata["uid"]:
        raise rules.failure(Conflict, metadata["name"], f"has the uid {metadata['uid']}, not {uid}")
    if version is not None and version != metadata["resourceVersion"]:
        advice = "please apply your changes to the latest version and try again"
        raise rules.failure(Conflict, metadata["name"], f"has been modified; {advice}")


def _check_labels(rules: Rules, document: Json) -> None:
    metadata = document["metadata"]
    for key, value in metadata.get("labels", {}).items():
        if not (is_label_key(key) and is_label_value(value)):
            raise _invalid(rules, metadata["name"], f"{key}={value} is not a valid label")
    for key in metadata.get("annotations", ()):
        if not is_label_key(key.lower()):
            raise _invalid(rules, metadata["name"], f"{key!r} is not a valid annotation key")


def _invalid(rules: Rules, name: str, why: str) -> ApiError:
    return rules.failure(Invalid, name, f"is invalid: {why}")


def _with_metadata(document: Json, **fields: Any) -> Json:
    metadata = {
        key: value for key, value in (document["metadata"] | fields).items() if value not in (None, [])
    }
    return document | {"metadata": metadata}

"""Server-side apply, and the `managedFields` that say who owns which field."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from kubebraid.kube.patches import ListKeys, same
from kubebraid.kube.status import BadRequest, Conflict

Json = dict[str, Any]
# A field, as the steps of FieldsV1: `f:name` into a map, `k:{...}` and `v:...` into a list.
Path = tuple[str, ...]

_OWNED_METADATA = ("labels", "annotations", "finalizers", "ownerReferences", "generateName")
_PRESENT = object()  # the value of a field that is owned apart from what it contains


class Manager(NamedTuple):
    name: str
    operation: str  # Apply or Update
    subresource: str


def record_update(old: Json, new: Json, manager: Manager, list_keys: ListKeys, now: str) -> list[Json]:
    """The managedFields of `new`: whoever changes a field takes it from its owners."""
    before, after = _fields(old, list_keys, parents=True), _fields(new, list_keys, parents=True)
    changed = {path for path, value in after.items() if path not in before or not same(before[path], value)}
    owners = {who: (paths - changed) & after.keys() for who, paths in _owners(old).items()}
    owners[manager] = owners.get(manager, set()) | changed
    return _entries(owners, old, new, manager if changed else None, now)


def apply(live: Json, wanted: Json, manager: Manager, force: bool, list_keys: ListKeys, now: str) -> Json:
    """`live` with what `manager` wants, less what it alone wanted before. Raises Conflict."""
    before, applied = _fields(live, list_keys), _fields(wanted, list_keys)
    owners = _owners(live)
    previous = owners.pop(manager, set())
    changed = {p for p, value in applied.items() if p in before and not same(before[p], value)}
    if conflicts := sorted((who.name, p) for who, paths in owners.items() for p in paths & changed):
        if not force:
            raise _conflict(conflicts)
        owners = {who: paths - changed for who, paths in owners.items()}

    # A field stays while anyone owns it, and the maps around it stay with it.
    owned = {path for paths in (*owners.values(), applied) for path in paths}
    owned |= {path[:end] for path in owned for end in range(1, len(path)) if path[end - 1].startswith("f:")}
    dropped = {path[:end] for path in previous for end in range(2, len(path) + 1)} | previous
    dropped |= {path[:1] for path in previous if path[0] != "f:metadata"}
    merged: Json = _overlay(live, wanted, dropped - owned, list_keys, (), ())
    remaining = _fields(merged, list_keys, parents=True).keys()
    owners = {who: paths & remaining for who, paths in owners.items()} | {manager: set(applied)}
    entries = _entries(owners, live, merged, None if same(live, merged) else manager, now)
    return merged | {"metadata": merged["metadata"] | {"managedFields": entries}}


def _conflict(conflicts: list[tuple[str, Path]]) -> Conflict:
    causes = [
        {
            "reason": "FieldManagerConflict",
            "message": f'conflict with "{name}"',
            "field": "".join(f".{step[2:]}" if step[0] == "f" else f"[{step[2:]}]" for step in path),
        }
        for name, path in conflicts
    ]
    listed = ", ".join(f"{cause['message']}: {cause['field']}" for cause in causes)
    return Conflict(
        f"Apply failed with {len(causes)} conflict{'s' * (len(causes) > 1)}: {listed}", {"causes": causes}
    )


def _children(value: Any, list_keys: ListKeys, names: tuple[str, ...]) -> dict[str, Any] | None:
    """The parts of `value` that are owned one by one, by their steps. None if it is owned whole."""
    if isinstance(value, dict):
        return {f"f:{key}": child for key, child in value.items()}
    if not isinstance(value, list) or (keys := list_keys(names)) is None:
        return None
    if keys and not all(isinstance(item, dict) and any(key in item for key in keys) for item in value):
        raise BadRequest(f"each item of {'.'.join(names)} needs {' or '.join(keys)}")
    identities = [{key: item[key] for key in sorted(keys) if key in item} if keys else item for item in value]
    steps = [f"{'k' if keys else 'v'}:{msgspec.json.encode(each).decode()}" for each in identities]
    return dict(zip(steps, value, strict=True))


def _below(names: tuple[str, ...], step: str) -> tuple[str, ...]:
    return (*names, step[2:]) if step[0] == "f" else names


def _fields(document: Json, list_keys: ListKeys, parents: bool = False) -> dict[Path, Any]:
    def walk(value: Any, path: Path, names: tuple[str, ...]) -> Iterator[tuple[Path, Any]]:
        children = _children(value, list_keys, names)
        if children is None:
            yield path, value
            return
        if path not in ((), ("f:metadata",)) and (parents or value == {} or path[-1][0] == "k"):
            yield path, _PRESENT
        for step, child in children.items():
            yield from walk(child, (*path, step), _below(names, step))

    metadata = {key: value for key, value in document.get("metadata", {}).items() if key in _OWNED_METADATA}
    content = {key: value for key, value in document.items() if key not in ("apiVersion", "kind")}
    return dict(walk(content | {"metadata": metadata}, (), ()))


def _overlay(
    live: Any, wanted: Any, dropped: set[Path], list_keys: ListKeys, path: Path, names: tuple[str, ...]
) -> Any:
    old, new = _children(live, list_keys, names), _children(wanted, list_keys, names)
    if old is None or new is None or type(live) is not type(wanted):
        return wanted
    both = old | new
    merged = {
        step: _overlay(old.get(step), both[step], dropped, list_keys, (*path, step), _below(names, step))
        for step in _interleave(old, new)
        if (*path, step) not in dropped or step == "f:metadata"
    }
    return (
        {step[2:]: child for step, child in merged.items()} if isinstance(live, dict) else [*merged.values()]
    )


def _interleave(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """The applied items in their order. Each other item comes as early as the shared ones before it allow."""
    waiting = deque(old)
    shared = deque(step for step in new if step in old)
    for step in new:
        while waiting and not (shared and waiting[0] == shared[0]):
            if (other := waiting.popleft()) not in new:
                yield other
        if step in old:
            shared.popleft()
        yield step
    yield from (other for other in waiting if other not in new)


def _manager(entry: Json) -> Manager:
    return Manager(entry.get("manager", ""), entry.get("operation", ""), entry.get("subresource", ""))


def _owners(document: Json) -> dict[Manager, set[Path]]:
    def walk(tree: Json, path: Path) -> Iterator[Path]:
        if path and (not tree or "." in tree):
            yield path
        for step, below in tree.items():
            if step != ".":
                yield from walk(below, (*path, step))

    entries = document.get("metadata", {}).get("managedFields", ())
    return {_manager(entry): set(walk(entry.get("fieldsV1", {}), ())) for entry in entries}


def _entries(
    owners: dict[Manager, set[Path]], old: Json, new: Json, active: Manager | None, now: str
) -> list[Json]:
    times = {_manager(entry): entry.get("time") for entry in old.get("metadata", {}).get("managedFields", ())}
    entries = []
    for who, paths in sorted(owners.items(), key=lambda pair: (pair[0].operation, pair[0])):
        tree: Json = {}
        for path in sorted(paths, reverse=True):
            node = tree
            for step in path:
                node = node.setdefault(step, {})
            if node:
                node["."] = {}
        entry = {
            "manager": who.name,
            "operation": who.operation,
            "apiVersion": new["apiVersion"],
            "time": now if who == active else times.get(who),
            "fieldsType": "FieldsV1",
            "fieldsV1": tree,
            "subresource": who.subresource,
        }
        if paths:
            entries.append({key: value for key, value in entry.items() if value})
    return entries

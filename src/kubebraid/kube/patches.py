"""JSON, merge and strategic merge patches. None of them changes its arguments."""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from kubebraid.kube.status import BadRequest, Invalid

CONTENT_TYPES = {
    "json": "application/json-patch+json",
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
MAX_OPERATIONS = 10_000
# Each `copy` can double a document, so they share a budget of values.
MAX_COPIED = 1 << 20

# For the field names that lead to a list: the keys of its items, () for a set, None if it is replaced whole.
ListKeys = Callable[[tuple[str, ...]], tuple[str, ...] | None]

_INDEX = re.compile(r"0|-?[1-9][0-9]{0,8}")


def same(one: Any, other: Any) -> bool:
    """Equality in JSON, where true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    return _merge(target, patch, None, ())


def strategic_patch(target: Any, patch: Any, list_keys: ListKeys) -> Any:
    """A merge patch that merges lists by key. Of the directives it knows `$patch`, and refuses the others."""
    return _merge(target, patch, list_keys, ())


def _merge(target: Any, patch: Any, list_keys: ListKeys | None, path: tuple[str, ...]) -> Any:
    if list_keys and isinstance(patch, list) and (keys := list_keys(path)) is not None:
        return _merge_items(target if isinstance(target, list) else [], patch, keys, list_keys, path)
    if not isinstance(patch, dict):
        return patch
    directive = patch.get("$patch") if list_keys else None
    merged = dict(target) if isinstance(target, dict) and directive != "replace" else {}
    if directive == "delete":
        return {}
    for key, value in patch.items():
        if list_keys and key.startswith("$"):
            if (key, value) != ("$patch", "replace"):
                raise BadRequest(f"the strategic merge directive {key}: {value} is not supported")
        elif value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, list_keys, (*path, key))
    return merged


def _merge_items(
    target: list[Any], patch: list[Any], keys: tuple[str, ...], list_keys: ListKeys, path: tuple[str, ...]
) -> list[Any]:
    if {"$patch": "replace"} in patch:
        return [item for item in patch if item != {"$patch": "replace"}]
    if keys and not all(isinstance(item, dict) and keys[0] in item for item in patch):
        raise BadRequest(f"each item of {'.'.join(path)} needs the merge key {keys[0]!r}")

    def identity(item: Any) -> str:
        return repr(item.get(keys[0]) if keys else item)

    old, patched = {identity(item): item for item in target}, {}
    for item in patch:
        if keys and item.get("$patch") == "delete":
            old.pop(identity(item), None)
        else:
            patched[identity(item)] = _merge(old.get(identity(item)), item, list_keys, path)
    # Patched items keep the patch's order, and another goes before the first that it used to precede.
    position = {key: number for number, key in enumerate(old)}
    others = [key for key in reversed(old) if key not in patched]
    merged = []
    for key, item in patched.items():
        while others and position[others[-1]] < position.get(key, -1):
            merged.append(old[others.pop()])
        merged.append(item)
    return merged + [old[key] for key in reversed(others)]


def json_patch(target: Any, operations: Any) -> Any:
    """RFC 6902. As in Kubernetes, a negative index counts from the end."""
    if not isinstance(operations, list) or not all(isinstance(each, dict) for each in operations):
        raise BadRequest("a JSON patch is a list of operations")
    if len(operations) > MAX_OPERATIONS:
        raise BadRequest(f"a JSON patch may have at most {MAX_OPERATIONS} operations")
    root, copied = {"": deepcopy(target)}, 0
    for step in operations:
        try:
            match step["op"]:
                case "add":
                    _add(root, step["path"], deepcopy(step["value"]))
                case "remove":
                    _take(root, step["path"])
                case "replace":
                    parent, key = _locate(root, step["path"])
                    parent[key] = deepcopy(step["value"])
                case "move":
                    _add(root, step["path"], _take(root, step["from"]))
                case "copy":
                    parent, key = _locate(root, step["from"])
                    if (copied := copied + _count(parent[key])) > MAX_COPIED:
                        raise Invalid(f"a JSON patch may copy at most {MAX_COPIED} values")
                    _add(root, step["path"], deepcopy(parent[key]))
                case "test":
                    parent, key = _locate(root, step["path"])
                    if not same(parent.get(key) if isinstance(parent, dict) else parent[key], step["value"]):
                        raise Invalid(f"the JSON patch's test of {step['path']} failed")
                case other:
                    raise Invalid(f"a JSON patch has no operation {other!r}")
        except (LookupError, TypeError):
            raise Invalid(f"the JSON patch cannot {step.get('op')} at {step.get('path')}") from None
    return root.get("")


def _locate(root: dict[str, Any], pointer: Any) -> tuple[Any, Any]:
    """The container that `pointer` leads into, and the key or index there."""
    if not isinstance(pointer, str):
        raise TypeError(pointer)
    parent: Any = None
    key: Any = None
    for token in pointer.split("/"):
        parent = root if parent is None else parent[key]
        key = token.replace("~1", "/").replace("~0", "~")
        if isinstance(parent, list):
            key = len(parent) if key == "-" else int(key) if _INDEX.fullmatch(key) else None
        if key is None or not isinstance(parent, dict | list) or (parent is root and key):
            raise LookupError(pointer)
    return parent, key


def _add(root: dict[str, Any], pointer: Any, value: Any) -> None:
    parent, key = _locate(root, pointer)
    if isinstance(parent, dict):
        parent[key] = value
    elif -len(parent) - 1 <= key <= len(parent):
        parent.insert(key % (len(parent) + 1), value)
    else:
        raise IndexError(key)


def _take(root: dict[str, Any], pointer: Any) -> Any:
    parent, key = _locate(root, pointer)
    return parent.pop(key)


def _count(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, children))

"""Changing the fields of a copy that came from the tenant, and no others.

A copy records the outline of what was last written to it: the keys, without the values, which may be secret.
Server-side apply would do as much, but cannot create an object without taking over one that is there.
"""

from typing import Any

import msgspec

from kubebraid.controllers.sync.marks import Json
from kubebraid.kube.patches import same

# A quarter of what all annotations may hold. Past it, each top-level field counts as the tenant's throughout.
MAX_OUTLINE = 64 << 10
_WHOLE = 0


def outline(document: Json) -> str:
    full = _outline(document)
    if len(text := msgspec.json.encode(full, order="sorted")) > MAX_OUTLINE:
        coarse = dict.fromkeys(full, _WHOLE) | {"metadata": full.get("metadata", {})}
        text = msgspec.json.encode(coarse, order="sorted")
    return text.decode()


def difference(wanted: Json, current: Json, last_outline: str) -> Json:
    """The merge patch that gives `current` what is wanted, and takes away what no longer is."""
    try:
        last = msgspec.json.decode(last_outline, type=Json)
    except msgspec.DecodeError:
        last = {}
    # A ConfigMap that loses its last key loses `data` too, where others may have keys of their own.
    shared: Json = {
        key: {}
        for key, keys in last.items()
        if isinstance(keys, dict) and isinstance(held := current.get(key), dict) and held.keys() - keys.keys()
    }
    return _difference(shared | wanted, current, last)


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _outline(each) for key, each in value.items()}
    if isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        return [_outline(each) for each in value]
    return _WHOLE


def _difference(wanted: Json, current: Json, last: Any) -> Json:
    if not isinstance(last, dict):
        last = dict.fromkeys(current, _WHOLE)
    patch: Json = {key: None for key in last if key in current and key not in wanted}
    for key, value in wanted.items():
        held = current.get(key)
        if isinstance(value, dict) and isinstance(held, dict):
            if inner := _difference(value, held, last.get(key, {})):
                patch[key] = inner
        elif not same(value, held) and not (_outline(value) == last.get(key) and _covers(held, value)):
            patch[key] = value
    return patch


def _covers(held: Any, value: Any) -> bool:
    """Whether `held` is `value`, but for keys that were added to it, such as defaults."""
    if isinstance(value, dict) and isinstance(held, dict):
        return all(_covers(held.get(key), each) for key, each in value.items())
    if isinstance(value, list) and isinstance(held, list):
        return len(held) == len(value) and all(map(_covers, held, value))
    return same(held, value)


def in_generations_of(status: Json, lead: int) -> Json:
    """`status`, its `observedGeneration`s counted for an object that is `lead` generations further on."""

    def shifted(part: Any) -> Any:
        if isinstance(part, dict) and isinstance(observed := part.get("observedGeneration"), int):
            return part | {"observedGeneration": max(observed + lead, 0)}
        return part

    if isinstance(conditions := status.get("conditions"), list):
        status = status | {"conditions": [shifted(each) for each in conditions]}
    return dict(shifted(status))

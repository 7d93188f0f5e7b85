import asyncio

# Seconds after which a test that waits for something fails.
PATIENCE = 20

WIDGETS = "widgets.library.example.com"
_SPEC = {
    "type": "object",
    "x-kubernetes-preserve-unknown-fields": True,
    "properties": {
        "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}},
        "parts": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
            "items": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": {"type": "string"}, "size": {"type": "integer"}},
            },
        },
        "color": {"type": "string"},
    },
}
_STATUS = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
WIDGETS_CRD = {
    "metadata": {"name": WIDGETS},
    "spec": {
        "group": "library.example.com",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "selectableFields": [{"jsonPath": ".spec.color"}],
                "schema": {
                    "openAPIV3Schema": {"type": "object", "properties": {"spec": _SPEC, "status": _STATUS}}
                },
            }
        ],
    },
}


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return result


async def take(events, count):
    async with asyncio.timeout(PATIENCE):
        return [await anext(events) for _ in range(count)]


async def told(events, count):
    """The next events, as `added web@prod` or `deleted web@prod (unselected)`."""
    return [
        f"{e.type} {e.ref.name}@{e.ref.cluster}" + (f" ({e.reason})" if e.reason else "")
        for e in await take(events, count)
    ]


def names(objects):
    return sorted(f"{each.name}@{each.cluster}" for each in objects)


async def holding(informer, *expected):
    await until(lambda: names(informer.list()) == sorted(expected))

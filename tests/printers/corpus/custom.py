"""A CRD whose printer columns use every part of JSONPath, and objects that fit them well and badly."""

from tests.printers.corpus import Sample, ago, conditions

SELECTABLE = [".spec.color", ".spec.size", ".spec.shiny", ".spec.maker.name"]

PATHS = [
    ".apiVersion",
    ".metadata.namespace",
    r".metadata.labels.app\.kubernetes\.io/name",
    r".metadata.labels['app\.kubernetes\.io/name']",
    ".metadata.labels['app.kubernetes.io/name']",
    ".spec.maker",
    ".spec.maker.*",
    ".spec['color','size']",
    ".spec.color.shade",
    ".spec.parts",
    ".spec.parts.name",
    ".spec.parts[*].name",
    ".spec.parts[0].name",
    ".spec.parts[2].name",
    ".spec.parts[-1].name",
    ".spec.parts[-2].name",
    ".spec.parts[1:].name",
    ".spec.parts[1:9].name",
    ".spec.parts[:-1].weight",
    ".spec.parts[::2].spare",
    ".spec.parts[::0].name",
    ".spec.parts[1,0].name",
    ".spec.parts[0,7].name",
    ".spec.parts[*].tags[*]",
    ".spec.parts..weight",
    "..weight",
    ".spec.parts[?(@.spare)].name",
    ".spec.parts[?(@.tags[3])].name",
    ".spec.parts[?(@.spare==true)].name",
    ".spec.parts[?(@.spare>false)].name",
    ".spec.parts[?(@.weight>2)].name",
    ".spec.parts[?(@.weight <= 2)].name",
    ".spec.parts[?(@.weight>=0.5)].name",
    '.spec.parts[?(@.weight=="2")].name',
    ".spec.parts[?(@.name!='axle')].name",
    '.spec.parts[?(@.name>"b")].name',
    '.spec.parts[?(@.name=="w\\u00e9b (\\"1\\")")].weight',
    ".spec.parts[?(@.name==@.alias)].name",
    ".spec.parts[?(@.name==axle)].name",
    '.spec.parts[?(@.name="axle")].name',
    '.spec.parts[?(@.tags[*]=="steel")].name',
    '.status.conditions[?(@.type=="Ready")].status',
    ".status.conditions[?(@.type == 'Ready')].status",
    '.status.conditions[?(@.type=="Ready")]',
    '.status.conditions.[?(@.type=="Ready")].status',
]

COLUMNS = [
    {"name": "Color", "type": "string", "jsonPath": ".spec.color", "description": "Its paint."},
    {"name": "Size", "type": "integer", "jsonPath": ".spec.size", "format": "int32", "priority": 1},
    *(
        {"name": f"Value as {kind}", "type": kind, "jsonPath": ".spec.value"}
        for kind in ("string", "integer", "number", "boolean", "date")
    ),
    *({"name": path, "type": "string", "jsonPath": path, "priority": 2} for path in PATHS),
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
]

# What each version of the CRD prints.
COLUMNS_BY_VERSION = {
    "v1": COLUMNS,
    "v1beta1": [],
    "v1alpha1": [
        COLUMNS[0],
        {"name": "Malformed", "type": "string", "jsonPath": '.spec["size"]'},
        COLUMNS[1],
    ],
}


def group(namespace):
    return f"{namespace}.samples.test"


def _open_object(**properties):
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}


def samples(namespace):
    spec = _open_object(
        color={"type": "string"},
        size={"type": "integer"},
        shiny={"type": "boolean"},
        maker=_open_object(name={"type": "string"}),
    )
    versions = [
        {
            "name": version,
            "served": True,
            "storage": version == "v1",
            "schema": {"openAPIV3Schema": _open_object(spec=spec)},
            "additionalPrinterColumns": columns,
            "selectableFields": [{"jsonPath": path} for path in SELECTABLE],
        }
        for version, columns in COLUMNS_BY_VERSION.items()
    ]
    yield Sample(
        "apiextensions.k8s.io/v1/customresourcedefinitions",
        f"widgets.{group(namespace)}",
        spec={
            "group": group(namespace),
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": versions,
        },
    )
    widgets = f"{group(namespace)}/v1/widgets"
    parts = [
        {"name": "axle", "weight": 2, "tags": ["steel"]},
        {"name": "bolt", "alias": "bolt", "weight": 3, "spare": False},
        {"name": 'w\N{LATIN SMALL LETTER E WITH ACUTE}b ("1")', "weight": 1, "spare": True},
    ]
    yield Sample(widgets, "empty")
    yield Sample(
        widgets,
        "full",
        metadata={"labels": {"app.kubernetes.io/name": "shop"}},
        spec={
            "color": "red",
            "size": 12345678,
            "shiny": True,
            "maker": {"name": "A&B <Ltd>"},
            "parts": parts,
        },
        status={"conditions": conditions(Synced=False, Ready=True)},
    )
    yield Sample(widgets, "zeros", spec={"color": "", "size": 0, "shiny": False, "parts": []})
    yield Sample(
        widgets, "light", spec={"parts": [{"name": "pin", "weight": 0.5, "tags": []}, {"tags": ["a", "b"]}]}
    )
    yield Sample(widgets, "holes", spec={"parts": [None, {"name": None}, 7]}, status={"conditions": None})
    yield Sample(widgets, "misshapen", spec={"parts": {"name": "one"}}, status="Ready")
    values = [
        None,
        True,
        7,
        -2.75,
        1234567.5,
        0.00001,
        0.0001,
        "",
        "7",
        "null",
        ago(days=400),
        ago(days=-1),
        "2020-02-03T04:05:06.789+05:30",
        "2020-02-03",
        "2020-02-30T00:00:00Z",
        "0001-01-01T00:00:00Z",
        [1, "<b>", None, 2.5],
        {"b": {}, "a": "\N{SNOWMAN}\n"},
    ]
    for index, value in enumerate(values):
        yield Sample(widgets, f"value-{index}", spec={"value": value})

"""The table of horizontal pod autoscalers, whose two versions describe metrics differently."""

from typing import Any

import msgspec

from kubebraid.server.printers.columns import (
    AGE,
    NAME,
    NONE,
    UNKNOWN,
    UNSET,
    Cell,
    Column,
    abridged,
    column,
    number,
    reads,
    slashed,
    text,
)

_METRICS_SHOWN = 2
_DEFAULT_CPU_PERCENT = 80

# A metric's type, and the key that holds its details.
_SOURCES = {
    "Resource": "resource",
    "ContainerResource": "containerResource",
    "Pods": "pods",
    "Object": "object",
    "External": "external",
}

# Version 1 keeps what it has no fields for in annotations, in a flat form: these are version 2's names.
_V1_ANNOTATION = "autoscaling.alpha.kubernetes.io/"
_V1_MEASURES = {
    "averageUtilization": ("targetAverageUtilization", "currentAverageUtilization"),
    "averageValue": ("targetAverageValue", "currentAverageValue", "averageValue"),
    "value": ("targetValue", "currentValue"),
}


def _targets(metrics: Any, statuses: Any) -> str:
    statuses = statuses or []
    targets = [
        _target(metric, statuses[index] if index < len(statuses) else {})
        for index, metric in enumerate(metrics or ())
    ]
    return abridged(targets, _METRICS_SHOWN, ", ") or NONE


def _target(metric: Any, status: Any) -> str:
    if not (source := _SOURCES.get(metric["type"])):
        return "<unknown type>"
    target, current = metric[source]["target"], status.get(source, {}).get("current", {})
    averaged = "averageValue" in target

    def ratio(measure: str, unit: str = "") -> str:
        now = f"{current[measure]}{unit}" if measure in current else UNKNOWN
        return f"{now}/{target[measure]}{unit}" if measure in target else f"{now}/<auto>"

    if source == "pods":
        return ratio("averageValue")
    if source in ("object", "external"):
        return f"{ratio('averageValue')} (avg)" if averaged else ratio("value")
    return (
        f"{metric[source]['name']}: {ratio('averageValue') if averaged else ratio('averageUtilization', '%')}"
    )


@reads(
    "metadata.annotations", "spec.targetCPUUtilizationPercentage", "status.currentCPUUtilizationPercentage"
)
def _v1_targets(annotations: dict[str, str] | None, wanted: int | None, current: int | None) -> str:
    metrics = _annotated(annotations or {}, "metrics", "target")
    if wanted is not None or not metrics:
        metrics.append(_cpu("target", wanted or _DEFAULT_CPU_PERCENT))
    statuses = _annotated(annotations or {}, "current-metrics", "current")
    return _targets(metrics, statuses or ([] if current is None else [_cpu("current", current)]))


def _cpu(side: str, percent: int) -> dict[str, Any]:
    return {"type": "Resource", "resource": {"name": "cpu", side: {"averageUtilization": percent}}}


def _annotated(annotations: dict[str, str], key: str, side: str) -> list[Any]:
    metrics: list[Any] = msgspec.json.decode(
        annotations.get(_V1_ANNOTATION + key, "[]"), type=list[dict[str, Any]]
    )
    for metric in metrics:
        if details := metric.get(_SOURCES.get(metric["type"])):
            details[side] = {
                measure: details[name]
                for measure, names in _V1_MEASURES.items()
                for name in names
                if name in details
            }
    return metrics


def _table(targets: Cell) -> list[Column]:
    return [
        NAME,
        column(
            "Reference", "What it scales.", slashed("spec.scaleTargetRef.kind", "spec.scaleTargetRef.name")
        ),
        column("Targets", "Each metric's value, and the value aimed for.", targets),
        column("MinPods", "The fewest pods that it allows.", text("spec.minReplicas", UNSET)),
        column("MaxPods", "The most pods that it allows.", number("spec.maxReplicas")),
        column("Replicas", "The pods that there are.", number("status.currentReplicas")),
        AGE,
    ]


TABLES: dict[str, list[Column]] = {
    "horizontalpodautoscalers.autoscaling": _table(Cell(_targets, "spec.metrics", "status.currentMetrics")),
    "autoscaling/v1/horizontalpodautoscalers": _table(_v1_targets),
}

"""The table of events, which two API groups serve under different field names."""

from typing import Any

from kubebraid.kube.durations import age
from kubebraid.server.printers.columns import NAME, NOW, Cell, Column, column, reads, text


def _table(
    *, first: str, last: str, count: str, about: str, source: str, reporter: str, note: str
) -> list[Column]:
    @reads("series.lastObservedTime", last, first, "eventTime", NOW)
    def last_seen(
        observed: str | None, latest: str | None, earliest: str | None, time: str | None, now: float
    ) -> str:
        return age(observed or latest or earliest or time, now)

    @reads(first, "eventTime", NOW)
    def first_seen(earliest: str | None, time: str | None, now: float) -> str:
        return age(earliest or time, now)

    @reads("series", count)
    def occurrences(series: Any, counted: int | None) -> int:
        return int(counted or 1 if series is None else series.get("count", 0))

    @reads(f"{about}.kind", f"{about}.name")
    def subject(kind: str | None, name: str | None) -> str:
        return (kind or "").lower() + (f"/{name}" if name else "")

    @reads(f"{source}.component", reporter, f"{source}.host", "reportingInstance")
    def origin(component: str | None, controller: str | None, host: str | None, instance: str | None) -> str:
        return (component or controller or "") + (f", {host or instance}" if host or instance else "")

    return [
        column("Last Seen", "Time since it last happened.", last_seen),
        column("Type", "Normal or Warning.", text("type")),
        column("Reason", "What happened, in a word.", text("reason")),
        column("Object", "What it happened to.", subject),
        column("Subobject", "The part of that object.", text(f"{about}.fieldPath"), wide=True),
        column("Source", "Who reported it, and from where.", origin, wide=True),
        column("Message", "What happened, in full.", Cell(lambda message: (message or "").strip(), note)),
        column("First Seen", "Time since it first happened.", first_seen, wide=True),
        column("Count", "How often it happened.", occurrences, wide=True),
        NAME._replace(heading=NAME.heading._replace(priority=1)),
    ]


TABLES: dict[str, list[Column]] = {
    "events": _table(
        first="firstTimestamp",
        last="lastTimestamp",
        count="count",
        about="involvedObject",
        source="source",
        reporter="reportingComponent",
        note="message",
    ),
    "events.events.k8s.io": _table(
        first="deprecatedFirstTimestamp",
        last="deprecatedLastTimestamp",
        count="deprecatedCount",
        about="regarding",
        source="deprecatedSource",
        reporter="reportingController",
        note="note",
    ),
}

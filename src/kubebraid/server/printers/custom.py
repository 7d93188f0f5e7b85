"""Tables of custom resources, from the printer columns of their CRDs."""

from collections.abc import Mapping, Sequence
from typing import Any

from kubebraid.kube.durations import age
from kubebraid.kube.fields import projection
from kubebraid.kube.jsonpath import JSONPath, JSONPathError, as_text
from kubebraid.server.printers.columns import AGE, NAME, Heading, Printer, Row

_DEFAULT_COLUMN: dict[str, Any] = {
    "name": "Age",
    "type": "date",
    "description": AGE.heading.description,
    "jsonPath": ".metadata.creationTimestamp",
}


class CustomPrinter(Printer):
    """Each cell is its path's first match, or null if there is none of the column's type."""

    def __init__(self, definitions: Sequence[Mapping[str, Any]]) -> None:
        self.columns = [NAME.heading._asdict()]
        self._cells: list[tuple[JSONPath, str]] = []
        for definition in definitions or [_DEFAULT_COLUMN]:
            try:
                path = JSONPath(definition["jsonPath"])
            except JSONPathError:
                break  # an API server accepts such a CRD, and shows the columns before this one
            heading = Heading(
                definition["name"],
                definition.get("description") or f"The value at {definition['jsonPath']}",
                definition["type"],
                definition.get("format", ""),
                definition.get("priority", 0),
            )
            self.columns.append(heading._asdict())
            self._cells.append((path, heading.type))
        self._decode = projection(path.prefix for path, _ in self._cells)

    def row(self, document: bytes, name: str, now: float) -> Row:
        fields = self._decode(document)
        cells: list[Any] = [name]
        for path, kind in self._cells:
            try:
                matches = path.find(fields)
                cells.append(_cell(kind, matches[0], now) if matches else None)
            except (JSONPathError, OverflowError, RecursionError):
                cells.append(None)
        return cells, None


def _cell(kind: str, value: Any, now: float) -> Any:
    match kind, value:
        case "string", None:
            return "<no value>"
        case "string", _:
            return as_text(value)
        case _, bool():
            return value if kind == "boolean" else None
        case "integer", int() | float():
            return int(value)
        case "number", int() | float():
            return value
        case "date", str():
            return age(value, now)
    return None

"""What tables are declared with: a column is a heading, some paths, and a function of the values there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from kubebraid.kube.durations import age
from kubebraid.kube.fields import projection

NONE = "<none>"
UNKNOWN = "<unknown>"
UNSET = "<unset>"

# Two paths that lead outside the document: to the name to show, and to the time of the request.
OBJECT_NAME = "$name"
NOW = "$now"

Row = tuple[list[Any], list[dict[str, str]] | None]

# What a cell's function raises when a value does not have the type that the API promises.
_ODD_VALUE = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError)


class Printer(ABC):
    """Turns the objects of one resource into rows. Any document gives a cell for each column."""

    columns: list[dict[str, Any]]  # a Table's columnDefinitions

    @abstractmethod
    def row(self, document: bytes, name: str, now: float) -> Row:
        """The cells, and the row's conditions if it has any. `now` is in seconds since the epoch."""


class Heading(NamedTuple):
    """One of a Table's columnDefinitions."""

    name: str
    description: str
    type: str = "string"
    format: str = ""
    priority: int = 0  # above 0, kubectl shows the column only with `-o wide`


class Cell:
    """Calls `render` with the value at each dotted path: None if there is none, a list if it crosses one."""

    def __init__(self, render: Callable[..., Any], *paths: str) -> None:
        self.render = render
        self.paths = [path.split(".") for path in paths]


class Column(NamedTuple):
    heading: Heading
    cell: Cell


def column(name: str, description: str, cell: Cell, kind: str = "string", *, wide: bool = False) -> Column:
    return Column(Heading(name, description, kind, priority=int(wide)), cell)


def reads(*paths: str) -> Callable[[Callable[..., Any]], Cell]:
    """Makes a cell of a function that takes the values at `paths`."""
    return lambda render: Cell(render, *paths)


class ColumnPrinter(Printer):
    """Decodes only what its columns read. An odd value costs the cells that read it, and no others."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = [heading._asdict() for heading, _ in columns]
        self._cells = [cell for _, cell in columns]
        self._decode = projection(path for cell in self._cells for path in cell.paths)

    def row(self, document: bytes, name: str, now: float) -> Row:
        fields = self._decode(document)
        fields[OBJECT_NAME], fields[NOW] = name, now
        cells = []
        for cell in self._cells:
            try:
                value = cell.render(*[dig(fields, path) for path in cell.paths])
            except _ODD_VALUE:
                value = None
            cells.append(value if isinstance(value, (str, int)) else UNKNOWN)
        return cells, None


def dig(value: Any, path: list[str]) -> Any:
    """The value at `path`, or None. From a list, the rest of the path is followed in each item."""
    for depth, key in enumerate(path):
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list:
            rest = path[depth:]
            return [dig(item, rest) if type(item) is dict else None for item in value]
        else:
            return None
    return value


def text(path: str, missing: str = "") -> Cell:
    return Cell(lambda value: missing if value is None else str(value), path)


def number(path: str) -> Cell:
    return Cell(lambda value: int(value or 0), path)


def flag(path: str) -> Cell:
    return Cell(bool, path)


def count(*paths: str) -> Cell:
    return Cell(lambda *collections: sum(len(items or ()) for items in collections), *paths)


def joined(path: str, missing: str = "") -> Cell:
    return Cell(lambda items: ",".join([item or "" for item in items]) if items else missing, path)


def slashed(*paths: str) -> Cell:
    return Cell(lambda *parts: "/".join([part or "" for part in parts]), *paths)


def labels(path: str) -> Cell:
    return Cell(lambda pairs: ",".join([f"{key}={pairs[key]}" for key in sorted(pairs or ())]) or NONE, path)


def selector(path: str, empty: str = NONE) -> Cell:
    return Cell(lambda value: selector_text(value or {}) or empty, path)


_REQUIREMENTS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def selector_text(value: Mapping[str, Any]) -> str:
    """A LabelSelector in the syntax of `kubectl -l`, ordered by key."""
    terms = [(key, f"{key}={wanted}") for key, wanted in value.get("matchLabels", {}).items()]
    for term in value.get("matchExpressions", ()):
        values = ",".join(sorted(term.get("values", ())))
        terms.append((term["key"], _REQUIREMENTS[term["operator"]].format(key=term["key"], values=values)))
    return ",".join([spelled for _, spelled in sorted(terms, key=lambda term: term[0])])


def abridged(items: Sequence[str], shown: int = 3, separator: str = ",") -> str:
    """`a,b,c + 2 more...`"""
    more = f" + {len(items) - shown} more..." if len(items) > shown else ""
    return separator.join(items[:shown]) + more


def condition(conditions: Sequence[Mapping[str, Any]] | None, kind: str) -> Mapping[str, Any]:
    """The condition of that type, or an empty one."""
    for candidate in conditions or ():
        if candidate.get("type") == kind:
            return candidate
    return {}


def dotted(name: str, group: str | None) -> str:
    return f"{name}.{group}" if group else name


NAME = Column(Heading("Name", "The object's name.", format="name"), text(OBJECT_NAME))
AGE = column("Age", "Time since the object was created.", Cell(age, "metadata.creationTimestamp", NOW))
CREATED_AT = column("Created At", "When the object was created.", text("metadata.creationTimestamp"), "date")

"""Figures, their targets, and the table made of them."""

import operator
from collections import defaultdict
from dataclasses import dataclass, field
from math import floor, log10
from typing import Any

HUB, APISERVER, CLUSTERPEDIA = COLUMNS = "kubebraid", "kube-apiserver", "Clusterpedia"
TIMES = "\N{MULTIPLICATION SIGN}"

# Figures are recorded in seconds, bytes, and events or bytes a second.
_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "MB": 1e6, "B": 1, "/s": 1, "MB/s": 1e6, TIMES: 1, "%": 0.01}


@dataclass(frozen=True)
class Row:
    """A quantity. The hub is to beat each peer in `targets` by that factor, and to stay within `limit`."""

    key: str
    title: str
    unit: str
    targets: dict[str, float | None] = field(default_factory=dict)
    limit: float | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self.targets.keys() <= {*COLUMNS} else (HUB, *self.targets)

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith("/s")

    def show(self, value: float) -> str:
        space = "" if self.unit in ("/s", TIMES, "%") else " "
        return f"{_digits(value / _UNITS[self.unit])}{space}{self.unit}"


@dataclass(frozen=True)
class Figure:
    """A value, and how many objects or events were checked to obtain it."""

    value: float
    count: int
    note: str = ""


@dataclass(frozen=True)
class Verdict:
    """A ratio is None unless this run measured both sides; `met` is None unless there is also a target."""

    peer: str | None
    ratio: float | None
    target: float | None
    met: bool | None


class Report:
    """The best figure that each subject reached in each row."""

    def __init__(self, rows: list[Row], setting: dict[str, str]) -> None:
        self.rows = rows
        self.setting = setting
        self._figures: defaultdict[str, dict[str, Figure]] = defaultdict(dict)

    def record(self, row: Row, column: str, figure: Figure) -> None:
        figures = self._figures[row.key]
        best = max if row.more_is_better else min
        figures[column] = best(figures.get(column, figure), figure, key=operator.attrgetter("value"))

    def verdicts(self, row: Row) -> list[Verdict]:
        figures = self._figures[row.key]
        ours = figures.get(HUB)
        verdicts = []
        if row.limit is not None:
            verdicts.append(Verdict(None, None, row.limit, ours.value <= row.limit if ours else None))
        for peer, target in row.targets.items():
            theirs, ratio = figures.get(peer), None
            # A difference of CPU times can come out below zero in a short run, which proves nothing.
            if ours and theirs and min(ours.value, theirs.value) > 0:
                ratio = ours.value / theirs.value if row.more_is_better else theirs.value / ours.value
            verdicts.append(Verdict(peer, ratio, target, ratio >= target if ratio and target else None))
        return verdicts

    def as_json(self) -> dict[str, Any]:
        rows = {
            row.key: {"title": row.title, "figures": self._figures[row.key], "verdicts": self.verdicts(row)}
            for row in self._measured()
        }
        return {"setting": self.setting, "rows": rows}

    def as_markdown(self) -> str:
        tables = [self._table(columns) for columns in dict.fromkeys(row.columns for row in self._measured())]
        return "\n".join([*tables, *(f"- {name}: {value}" for name, value in self.setting.items())])

    def _table(self, columns: tuple[str, ...]) -> str:
        table = [
            ["", *columns, "Ratio", "Target", "Verdict"],
            ["---", *["--:"] * (len(columns) + 1), "---", "---"],
        ]
        for row in self._measured():
            if row.columns == columns:
                figures = self._figures[row.key]
                cells = [_cell(row, figures[column]) if column in figures else "" for column in columns]
                shown = [verdict for verdict in self.verdicts(row) if verdict.ratio or verdict.target]
                first, *others = [_verdict_cells(row, verdict) for verdict in shown] or [[""] * 3]
                table.append([row.title, *cells, *first])
                table += [[""] * (1 + len(columns)) + other for other in others]
        return "".join(f"| {' | '.join(line)} |\n" for line in table)

    def _measured(self) -> list[Row]:
        return [row for row in self.rows if self._figures[row.key]]


def _cell(row: Row, figure: Figure) -> str:
    return row.show(figure.value) + (f" ({figure.note})" if figure.note else "")


def _verdict_cells(row: Row, verdict: Verdict) -> list[str]:
    if verdict.peer is None:
        target = f"at most {row.show(verdict.target or 0)}"
    else:
        target = f"{verdict.target:g}{TIMES} {verdict.peer}" if verdict.target else f"none ({verdict.peer})"
    ratio = f"{_digits(verdict.ratio)}{TIMES}" if verdict.ratio else ""
    return [ratio, target, {True: "met", False: "MISSED", None: ""}[verdict.met]]


def _digits(value: float) -> str:
    """Three significant digits, or all of a larger whole number."""
    decimals = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"

"""What a section is given, and what it declares."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.member import Member
from bench.report import Figure, Report, Row
from bench.subjects import Ability, Launch, Subject


@dataclass(frozen=True)
class Options:
    """The command line, whose help describes each field."""

    sections: list[str]
    subjects: list[str]
    aliases: int
    pods: int
    nodes: int
    watchers: int
    rate: int
    seconds: float
    repeats: int
    clusterpedia: Path | None
    clusterpedia_sync: list[str]
    members: Path | None
    hold: bool
    json: Path | None


@dataclass(frozen=True)
class Run:
    options: Options
    member: Member
    report: Report

    def record(self, row: Row, subject: Subject, value: float, count: int, note: str = "") -> None:
        note = ", ".join(filter(None, [subject.variant, note]))
        self.report.record(row, subject.column, Figure(value, count, note))
        progress(f"  {row.title}: {row.show(value)}")


# The subjects to start, one at a time. Sections with the same stage share each start.
Stage = Callable[[Run], Iterable[Launch]]


@dataclass(frozen=True)
class Section:
    """Rows measured together, on each subject of `stage` that has one of the abilities in `needs`."""

    name: str
    stage: Stage
    needs: Ability
    rows: list[Row]
    measure: Callable[[Run, Subject], Awaitable[None]]
    # Adds to the member what the section needs, before the stage's first subject starts.
    prepare: Callable[[Run], Awaitable[None]] | None = None


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

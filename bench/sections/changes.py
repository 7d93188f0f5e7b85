"""Keeping a fleet's mirror current, with nobody watching."""

from bench import churn, stages
from bench.report import CLUSTERPEDIA, Row
from bench.run import Run, Section
from bench.subjects import Ability, Subject

CPU = Row("changes.cpu", "CPU for a change", "µs", {CLUSTERPEDIA: 8})


async def measure(run: Run, subject: Subject) -> None:
    quiet = await churn.unwatched(run, subject, run.options.rate / run.options.aliases)
    run.record(CPU, subject, quiet.cpu / quiet.changes, quiet.changes)


SECTION = Section("changes", stages.fleet, Ability.MIRROR, [CPU], measure)

"""The cost of mirroring a fleet for the first time, the server's start included."""

from bench import expect, stages
from bench.endpoint import count_items
from bench.report import CLUSTERPEDIA, Row
from bench.run import Run, Section
from bench.subjects import Ability, FirstSync, Subject

CPU = Row("sync.cpu", "First sync, CPU", "s", {CLUSTERPEDIA: 12})
WALL = Row("sync.wall", "First sync, wall", "s", {CLUSTERPEDIA: 4})
MEMORY = Row("sync.memory", "First sync, peak memory", "MB", {CLUSTERPEDIA: 20})
DISK = Row("sync.disk", "Disk, the whole data folder", "MB", {CLUSTERPEDIA: 3})
TABLES = Row("sync.tables", "Disk, against PostgreSQL's table and indexes alone", "MB", {CLUSTERPEDIA: 3})
ROWS = [CPU, WALL, MEMORY, DISK, TABLES]


def verified(run: Run, subject: Subject) -> FirstSync:
    """The subject's first sync, once it has shown that it holds every pod."""
    assert subject.first_sync
    # Clusterpedia's rows were counted in its database, which spares it the slowest of queries.
    if not subject.database_pid:
        for prefix in subject.cluster_prefixes:
            _, body = subject.endpoint.timed_get(f"{prefix}/api/v1/pods")
            expect(f"pods in {prefix}", count_items(body), len(run.member.pods))
    return subject.first_sync


async def measure(run: Run, subject: Subject) -> None:
    sync, pods = verified(run, subject), len(run.member.pods) * subject.clusters
    for row, value in zip(ROWS, (sync.cpu, sync.wall, sync.memory, sync.folder, sync.stored), strict=True):
        run.record(row, subject, value, pods, sync.variant)


SECTION = Section("sync", stages.fleet, Ability.SYNC, ROWS, measure)

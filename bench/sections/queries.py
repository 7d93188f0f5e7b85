"""Lists and gets. kube-apiserver answers for one cluster, so it is compared per object."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import msgspec

from bench import expect, stages
from bench.endpoint import count_items
from bench.gets import CONNECTIONS, get_for
from bench.member import Pod, PodList
from bench.report import APISERVER, CLUSTERPEDIA, Row
from bench.run import Run, Section
from bench.subjects import Ability, Subject

PAGE_SIZE = 500
# A query is not repeated once it has taken this many seconds in all.
REPEAT_BUDGET = 6
# Pods that gets are spread over, in all clusters together.
GET_SPREAD = 20_000
# Past this share of a core, the load generator may be what limits the rate of gets.
SATURATED = 0.9

LABEL = Row("queries.label", "Label query", "ms", {CLUSTERPEDIA: 50})
NODE = Row("queries.node", "`spec.nodeName` query", "ms", {CLUSTERPEDIA: 50})
FIELD = Row("queries.field", "Unindexed field (`status.podIP`)", "ms", {CLUSTERPEDIA: 3})
PAGE = Row("queries.page", f"A page of {PAGE_SIZE}", "ms", {CLUSTERPEDIA: 5})
TABLE = Row("queries.table", "The same as a Table", "ms", {CLUSTERPEDIA: 3})
ALL = Row("queries.all", "Everything", "s", {CLUSTERPEDIA: 10})
EACH = Row("queries.each", "Everything, per object", "µs", {APISERVER: 4})
BYTES = Row("queries.bytes", "Everything, bytes a second", "MB/s", {APISERVER: None})
GETS = Row(
    "queries.gets", f"Gets a second, {CONNECTIONS} connections", "/s", {CLUSTERPEDIA: 10, APISERVER: 2}
)
MEMORY = Row("queries.memory", "Peak memory after these queries", "MB", {CLUSTERPEDIA: None})

_SELECTORS: list[tuple[Row, str, Callable[[Pod], str]]] = [
    (LABEL, "labelSelector=app", lambda pod: pod.metadata.labels["app"]),
    (NODE, "fieldSelector=spec.nodeName", lambda pod: pod.spec.node_name),
    (FIELD, "fieldSelector=status.podIP", lambda pod: pod.status.pod_ip),
]
_AS_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


@dataclass(frozen=True)
class Answer:
    seconds: float
    body: bytes


def _median(run: Run, subject: Subject, query: str, hits: int, accept: str = "application/json") -> Answer:
    path = f"{subject.fleet_prefix}/api/v1/pods?{query}".rstrip("?&")
    times: list[float] = []
    while len(times) < run.options.repeats and sum(times) < REPEAT_BUDGET:
        seconds, body = subject.endpoint.timed_get(path, accept)
        expect(f"hits of {path}", count_items(body), hits)
        times.append(seconds)
    return Answer(statistics.median(times), body)


def _selectors(run: Run, subject: Subject) -> None:
    for row, parameter, value_of in _SELECTORS:
        value, matches = _typical([value_of(pod) for pod in run.member.pods])
        hits = matches * subject.clusters
        answer = _median(run, subject, f"{parameter}={value}&{subject.cached_read}", hits)
        found = {value_of(pod) for pod in msgspec.json.decode(answer.body, type=PodList).items}
        expect(f"values that {parameter} selected", found, {value})
        run.record(row, subject, answer.seconds, hits, f"{hits:,} hits")


def _typical(values: list[str]) -> tuple[str, int]:
    """The value of median frequency, and that frequency."""
    ranked = Counter(values).most_common()
    return ranked[len(ranked) // 2]


def _pages(run: Run, subject: Subject, total: int) -> None:
    hits = min(PAGE_SIZE, total)
    run.record(PAGE, subject, _median(run, subject, f"limit={PAGE_SIZE}", hits).seconds, hits)
    table = _median(run, subject, f"limit={PAGE_SIZE}", hits, _AS_TABLE)
    expect("the kind of a Table", msgspec.json.decode(table.body)["kind"], "Table")
    run.record(TABLE, subject, table.seconds, hits)


def _everything(run: Run, subject: Subject, total: int) -> None:
    answer = _median(run, subject, subject.cached_read, total)
    size = len(answer.body)
    run.record(ALL, subject, answer.seconds, total, f"{total:,} pods, {size / 1e6:,.0f} MB")
    run.record(EACH, subject, answer.seconds / total, total, f"{size / total:,.0f} B")
    run.record(BYTES, subject, size / answer.seconds, total)


def _gets(run: Run, subject: Subject) -> None:
    dice, suffix = Random(0), f"?{subject.cached_read}".rstrip("?")
    gets = [
        (dice.choice(subject.cluster_prefixes) + pod.path + suffix, f'"{pod.metadata.name}"')
        for pod in dice.choices(run.member.pods, k=GET_SPREAD)
    ]
    load = get_for(subject.endpoint, gets, run.options.seconds)
    note = "the load generator was the limit" if load.cpu > SATURATED * load.seconds else ""
    run.record(GETS, subject, load.answers / load.seconds, load.answers, note)


async def measure(run: Run, subject: Subject) -> None:
    total = len(run.member.pods) * subject.clusters
    await subject.cpu_once_idle()
    _selectors(run, subject)
    _pages(run, subject, total)
    _everything(run, subject, total)
    await subject.cpu_once_idle()
    _gets(run, subject)
    if subject.first_sync:
        run.record(MEMORY, subject, max(subject.first_sync.memory, subject.peak_memory()), total)


ROWS = [LABEL, NODE, FIELD, PAGE, TABLE, ALL, EACH, BYTES, GETS, MEMORY]
SECTION = Section("queries", stages.fleet, Ability.QUERY, ROWS, measure)

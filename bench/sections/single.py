"""One cluster under one name. Aliases flatter compression and batching, and here there are none."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import BenchError, churn, expect, stages
from bench.endpoint import ANSWER_TIMEOUT
from bench.report import APISERVER, CLUSTERPEDIA, Row
from bench.run import Run, Section
from bench.sections import sync
from bench.subjects import Ability, Subject
from kubebraid.testing import find_binary

SYNC = Row("single.sync", "One cluster: start and first sync, CPU for a pod", "µs", {CLUSTERPEDIA: None})
DISK = Row("single.disk", "One cluster: disk for a pod", "B", {CLUSTERPEDIA: None})
KUBECTL = Row("single.kubectl", "One cluster: `kubectl get pods -A`", "ms", {APISERVER: None})
CHANGE = Row("single.change", "Lone events: CPU for a change", "µs", {CLUSTERPEDIA: None})
EVENT = Row("single.event", "Lone events: CPU for a delivered event, many watchers", "µs", {APISERVER: 2})
MEDIAN = Row("single.p50", "Lone events: median from write to one watcher", "ms", {APISERVER: None})
P99 = Row("single.p99", "Lone events: p99 from write to one watcher", "ms", {APISERVER: None})


def _kubectl(run: Run, subject: Subject) -> None:
    times = []
    with TemporaryDirectory() as home:
        kubeconfig = Path(home, "kubeconfig")
        kubeconfig.write_text(subject.endpoint.kubeconfig(["subject"]))
        argv = [str(find_binary("kubectl")), "get", "pods", "-A", "--disable-compression"]
        env = {"HOME": home, "KUBECONFIG": str(kubeconfig), "PATH": os.defpath}
        # The first run fills kubectl's discovery cache, and is not counted.
        for _ in range(1 + run.options.repeats):
            began = time.perf_counter()
            result = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=ANSWER_TIMEOUT)
            times.append(time.perf_counter() - began)
            if result.returncode:
                raise BenchError(f"kubectl failed: {result.stderr}")
            expect("rows that kubectl printed", result.stdout.count("\n") - 1, len(run.member.pods))
    run.record(KUBECTL, subject, statistics.median(times[1:]), len(run.member.pods))


async def measure(run: Run, subject: Subject) -> None:
    pods = len(run.member.pods)
    if Ability.SYNC in subject.can:
        first = sync.verified(run, subject)
        run.record(SYNC, subject, first.cpu / pods, pods, first.variant)
        run.record(DISK, subject, first.stored / pods, pods)
    if Ability.QUERY in subject.can:
        _kubectl(run, subject)
    quiet = await churn.unwatched(run, subject, churn.LONE_RATE)
    if Ability.MIRROR in subject.can:
        run.record(CHANGE, subject, quiet.cpu / quiet.changes, quiet.changes)
    if Ability.WATCH in subject.can:
        alone = await churn.watched(run, subject, churn.LONE_RATE, 1)
        crowd = await churn.watched(run, subject, churn.LONE_RATE, run.options.watchers)
        churn.record_delivery_cpu(run, subject, EVENT, quiet, crowd)
        run.record(MEDIAN, subject, alone.delay(50), len(alone.delays))
        run.record(P99, subject, alone.delay(99), len(alone.delays))


ROWS = [SYNC, DISK, KUBECTL, CHANGE, EVENT, MEDIAN, P99]
SECTION = Section("single", stages.one_cluster, ~Ability(0), ROWS, measure)

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench import BenchError
from bench.report import APISERVER, CLUSTERPEDIA, HUB, Figure, Report, Row
from bench.watchers import Watcher

ALIASES, PODS, WATCHERS = 2, 60, 3


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads memory from /proc")
def test_a_tiny_run_checks_every_object_and_event_behind_its_figures(tmp_path):
    figures = tmp_path / "figures.json"
    sizes = f"--aliases {ALIASES} --pods {PODS} --watchers {WATCHERS} --nodes 30 --rate 100 --seconds 0.2"
    result = subprocess.run(
        [sys.executable, "-m", "bench", *sizes.split(), "--repeats=1", f"--json={figures}"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    rows = json.loads(figures.read_text())["rows"]
    counts = {key: {name: f["count"] for name, f in row["figures"].items()} for key, row in rows.items()}
    writes = 10
    assert counts["sync.cpu"] == {HUB: ALIASES * PODS}
    assert counts["queries.label"] == {HUB: ALIASES * 20, APISERVER: 20}
    assert counts["queries.table"] == counts["queries.all"] == {HUB: ALIASES * PODS, APISERVER: PODS}
    assert counts["changes.cpu"] == {HUB: ALIASES * writes}
    assert counts["watch.cpu"] == {HUB: ALIASES * writes * WATCHERS, APISERVER: writes * WATCHERS}
    assert counts["single.kubectl"] == {HUB: PODS, APISERVER: PODS}
    assert counts["single.p99"] == {HUB: writes, APISERVER: writes}
    assert counts["informers.whole.cpu"][HUB] == counts["informers.metadata.hub"][HUB] == ALIASES * PODS
    assert counts["nodes.many"] == {HUB: writes}
    assert all(f"| {row['title']} |" in result.stdout for row in rows.values())


def test_a_verdict_needs_both_figures_and_takes_the_peers_better_run():
    latency = Row("latency", "Latency", "ms", {CLUSTERPEDIA: 10, APISERVER: 2})
    rate = Row("rate", "Rate", "/s", {APISERVER: 2})
    report = Report([latency, rate], {})
    report.record(latency, HUB, Figure(1, 1))
    report.record(latency, CLUSTERPEDIA, Figure(8, 1))
    report.record(latency, CLUSTERPEDIA, Figure(20, 1))
    report.record(rate, HUB, Figure(300, 1))
    report.record(rate, APISERVER, Figure(100, 1))
    assert [(v.ratio, v.met) for v in report.verdicts(latency)] == [(8, False), (None, None)]
    assert [(v.ratio, v.met) for v in report.verdicts(rate)] == [(3, True)]
    assert report.as_markdown().count("MISSED") == 1


def test_a_repeated_event_does_not_make_up_for_a_missing_one():
    watcher = Watcher()
    watcher.stamps += [1, 1]
    assert watcher.missed([1, 1, 2]) == 1
    with pytest.raises(BenchError, match="not due"):
        watcher.missed([1, 2])

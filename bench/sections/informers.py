"""The library's informers beside client-go's and the official Python client's, each in its own process."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import expect, stages
from bench.process import PATIENCE
from bench.report import HUB, Figure, Row
from bench.run import Run, Section, progress
from bench.subjects import Ability, Launch, Subject

ROOT = Path(__file__).parents[2]
CLIENT_GO, OFFICIAL = "client-go", "Official Python client"


def _row(key: str, title: str, unit: str, limit: float | None, go: float | None = None) -> Row:
    return Row(f"informers.{key}", f"Informer, {title}", unit, {CLIENT_GO: go, OFFICIAL: None}, limit)


CPU = {
    "whole": _row("whole.cpu", "whole pods: CPU for a pod", "µs", 30e-6, 2),
    "metadata": _row("metadata.cpu", "metadata only: CPU for a pod", "µs", 11e-6, 2),
}
HEAP = {
    "whole": _row("whole.heap", "whole pods: live heap for a pod", "B", 5000),
    "metadata": _row("metadata.heap", "metadata only: live heap for a pod", "B", 500),
}
THROUGH_HUB = {kind: _row(f"{kind}.hub", f"{kind}, through a hub: CPU for a pod", "µs", None) for kind in CPU}


def _record(run: Run, column: str, command: list[str], pods: int, note: str = "", **rows: Row) -> None:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=PATIENCE)
    figures = json.loads(result.stdout)
    expect(f"pods cached by {column}", figures["pods"], pods)
    for name, row in rows.items():
        run.report.record(row, column, Figure(figures[name] / pods, pods, note))
        progress(f"  {row.title}, {column}: {row.show(figures[name] / pods)}")


def _python(kind: str, kubeconfig: Path, pods: int) -> list[str]:
    return [sys.executable, "-m", "bench.informer_subject", kind, str(kubeconfig), str(pods)]


def _build_peer(program: Path) -> None:
    command = ["go", "build", "-trimpath", "-buildvcs=false", "-o", str(program), "./peer"]
    subprocess.run(command, cwd=ROOT / "tests/clientgo", env=os.environ | {"CGO_ENABLED": "0"}, check=True)


async def measure(run: Run, subject: Subject) -> None:
    each, pods = len(run.member.pods), len(run.member.pods) * subject.clusters
    with TemporaryDirectory() as folder:
        fleet, one, peer = (Path(folder, name) for name in ("fleet", "one", "peer"))
        fleet.write_text(run.member.endpoint.kubeconfig([f"c{n}" for n in range(subject.clusters)]))
        one.write_text(run.member.endpoint.kubeconfig(["c0"]))
        if shutil.which("go"):
            _build_peer(peer)
        else:
            progress("Leaving out client-go: go is not on PATH")
        for kind in CPU:
            _record(run, HUB, _python(kind, fleet, pods), pods, cpu=CPU[kind])
            _record(run, HUB, [*_python(kind, fleet, pods), "traced"], pods, heap=HEAP[kind])
            if subject.kubeconfig:
                _record(run, HUB, _python(kind, subject.kubeconfig, pods), pods, cpu=THROUGH_HUB[kind])
            for encoding in ("gzip", "plain") if peer.exists() else ():
                command = [str(peer), kind, str(fleet), encoding]
                _record(run, CLIENT_GO, command, pods, encoding, cpu=CPU[kind], heap=HEAP[kind])
        if find_spec("kubernetes"):
            command, note = _python("official", one, each), "one alias"
            _record(run, OFFICIAL, command, each, note, cpu=CPU["whole"])
            _record(run, OFFICIAL, [*command, "traced"], each, note, heap=HEAP["whole"])
        else:
            progress("Leaving out the official Python client: install the extra `bench`")


def _stage(run: Run) -> Iterator[Launch]:
    yield next(stages.fleet(run))  # the hub


SECTION = Section(
    "informers", _stage, Ability.WATCH, [*CPU.values(), *HEAP.values(), *THROUGH_HUB.values()], measure
)

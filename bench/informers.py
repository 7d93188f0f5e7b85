"""The library's informers beside client-go's and the official Python client's, on one real cluster."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import uvloop

from bench import expect
from bench.endpoint import Endpoint
from bench.member import APISERVER_FLAGS, seed
from bench.process import PATIENCE
from bench.run import progress
from kubebraid.testing import ControlPlane

ROOT = Path(__file__).parent.parent
# For a pod: microseconds of CPU, and bytes of live heap. The CPU is also to be half of client-go's.
TARGETS = {"whole": (30, 5000), "metadata": (11, 500)}

Cost = tuple[float, float]


def cost(command: list[str], pods: int) -> Cost:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=PATIENCE)
    figures = json.loads(result.stdout)
    expect(f"pods cached by {' '.join(command)}", figures["pods"], pods)
    return figures["cpu"] * 1e6 / pods, figures["heap"] / pods


def python_cost(kind: str, kubeconfig: Path, pods: int) -> Cost:
    command = [sys.executable, "-m", "bench.informer_subject", kind, str(kubeconfig), str(pods)]
    return cost(command, pods)[0], cost([*command, "traced"], pods)[1]


def with_aliases(kubeconfig: Path, count: int) -> Path:
    config = json.loads(kubeconfig.read_text())
    (cluster,), (context,), names = config["clusters"], config["contexts"], [f"c{n}" for n in range(count)]
    config["clusters"] = [cluster | {"name": name} for name in names]
    config["contexts"] = [{"name": name, "context": context["context"] | {"cluster": name}} for name in names]
    (path := kubeconfig.with_name("aliases")).write_text(json.dumps(config | {"current-context": names[0]}))
    return path


def verdict(what: str, value: float, limit: float) -> str:
    return f"{what} {'met' if value <= limit else 'MISSED'}"


def row(name: str, figures: Cost, *verdicts: str) -> None:
    print(f"| {name} | {figures[0]:,.1f} µs | {figures[1]:,.0f} B | {', '.join(verdicts)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.informers", description=__doc__)
    parser.add_argument("--aliases", type=int, default=20, help="names under which the cluster is followed")
    parser.add_argument("--pods", type=int, default=5000, help="pods in that cluster")
    options = parser.parse_args()
    if min(options.aliases, options.pods) < 1:
        parser.error("--aliases and --pods must be at least 1")
    with ControlPlane() as plane:
        peer = plane.folder / "peer"
        if shutil.which("go"):
            build = ["go", "build", "-trimpath", "-buildvcs=false", "-o", str(peer), "./peer"]
            subprocess.run(
                build, cwd=ROOT / "tests/clientgo", env=os.environ | {"CGO_ENABLED": "0"}, check=True
            )
        else:
            progress("Leaving out client-go: go is not on PATH")
        (cluster,) = plane.start("member", flags=APISERVER_FLAGS)
        uvloop.run(seed(Endpoint.of(cluster), options.pods))
        fleet, pods = with_aliases(cluster.kubeconfig, options.aliases), options.aliases * options.pods
        print("| First sync | CPU for a pod | Live heap for a pod | Targets |\n| --- | --: | --: | --- |")
        for kind, (cpu, heap) in TARGETS.items():
            ours = python_cost(kind, fleet, pods)
            verdicts = [verdict(f"{cpu} µs", ours[0], cpu), verdict(f"{heap:,} B", ours[1], heap)]
            if peer.exists():
                row(f"client-go, protobuf, {kind}", theirs := cost([str(peer), kind, str(fleet)], pods))
                verdicts.append(verdict("half of client-go's CPU", ours[0], theirs[0] / 2))
            row(f"kubebraid, {kind}", ours, *verdicts)
        if find_spec("kubernetes"):
            row(
                "Official Python client, one alias", python_cost("official", cluster.kubeconfig, options.pods)
            )
        else:
            progress("Leaving out the official Python client: install the extra `bench`")


if __name__ == "__main__":
    main()

"""One run: fill a member, then start each subject in turn and put it through the chosen sections."""

import asyncio
import os
import platform
import re
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import psutil

from bench import postgres
from bench.endpoint import Endpoint
from bench.member import APISERVER_FLAGS, Member, seed
from bench.report import Report
from bench.run import Options, Run, progress
from bench.sections import SECTIONS
from kubebraid.testing import ControlPlane


async def hold(options: Options) -> None:
    async with _seeded(options) as kubeconfig:
        progress("Until this is interrupted, other runs can skip seeding with:")
        print(f"--members {kubeconfig}", flush=True)
        await asyncio.Event().wait()


async def measure(options: Options) -> Report:
    sections = [section for name, section in SECTIONS.items() if name in options.sections]
    began = time.monotonic()
    async with _seeded(options) as kubeconfig:
        member = Member.at(Endpoint.from_kubeconfig(kubeconfig))
        kubernetes = (await member.endpoint.get_json("/version"))["gitVersion"]
        rows = [row for section in sections for row in section.rows]
        run = Run(options, member, Report(rows, _setting(options, len(member.pods), kubernetes)))
        for stage in dict.fromkeys(section.stage for section in sections):
            staged = [section for section in sections if section.stage is stage]
            launches = [launch for launch in stage(run) if launch.column.lower() in options.subjects]
            for section in staged:
                if launches and section.prepare:
                    await section.prepare(run)
            for launch in launches:
                if due := [section for section in staged if section.needs & launch.can]:
                    names = ", ".join(section.name for section in due)
                    progress(f"{time.monotonic() - began:.0f} s: {launch.column} ({names})")
                    async with launch.start() as subject:
                        for section in due:
                            await section.measure(run, subject)
    progress(f"{time.monotonic() - began:.0f} s: done")
    return run.report


@asynccontextmanager
async def _seeded(options: Options) -> AsyncIterator[Path]:
    """The kubeconfig of a cluster that holds the workload."""
    if options.members:
        yield options.members
        return
    with ControlPlane() as plane:
        progress(f"Starting kube-apiserver and creating {options.pods:,} pods")
        (cluster,) = plane.start("member", flags=APISERVER_FLAGS)
        await seed(Endpoint.of(cluster), options.pods)
        yield cluster.kubeconfig


def _setting(options: Options, pods: int, kubernetes: str) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"kubebraid {version('kubebraid')}", f"Python {platform.python_version()}"]
    versions += [f"kube-apiserver {kubernetes}"]
    if options.clusterpedia:
        versions += [_version_of(str(options.clusterpedia)), _version_of(postgres.program("postgres"))]
    return {
        "Hardware": f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}",
        "Versions": ", ".join(versions),
        "Workload": f"{options.aliases} aliases of one cluster of {pods:,} pods; {options.rate:,} changes a "
        f"second in the fleet; many watchers are {options.watchers}; rounds of {options.seconds:g} s; "
        f"queries are medians of up to {options.repeats}, each with its TLS handshake",
    }


def _version_of(program: str) -> str:
    return subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout.strip()

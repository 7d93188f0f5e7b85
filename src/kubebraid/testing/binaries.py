"""Finds etcd, kube-apiserver and kubectl, fetching those that the machine lacks."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

# A program that takes longer than this many seconds to print its version is not one to run tests on.
VERSION_TIMEOUT = 30


class BinaryNotFound(RuntimeError):
    """A program is not on the machine and could not be fetched. The message says what to do."""


class _Program(NamedTuple):
    package: str
    versions: str  # those to fetch
    oldest: tuple[int, ...]  # to accept from PATH
    version_arguments: tuple[str, ...] = ("--version",)


_PROGRAMS = {
    "etcd": _Program("etcd", ">=3.4.16,<4", (3, 4, 16)),
    "kube-apiserver": _Program("kubernetes-server", "1.34.*", (1, 34)),
    # Port 0 keeps a wrapper that picks a kubectl to suit the current cluster from calling that cluster.
    "kubectl": _Program(
        "kubernetes-client",
        "1.34.*",
        (1, 34),
        ("version", "--client", f"--kubeconfig={os.devnull}", "--server=https://127.0.0.1:0"),
    ),
}


def find_binary(name: str) -> Path:
    """`etcd`, `kube-apiserver` or `kubectl`: from KUBEBUILDER_ASSETS, PATH if recent enough, or the cache."""
    if name not in _PROGRAMS:
        raise ValueError(f"unknown program {name!r}: choose from {', '.join(_PROGRAMS)}")
    program = _PROGRAMS[name]
    if (assets := os.environ.get("KUBEBUILDER_ASSETS")) and (found := shutil.which(name, path=assets)):
        return Path(found).absolute()
    if (found := shutil.which(name)) and _version(found, program.version_arguments) >= program.oldest:
        return Path(found).absolute()
    return _cached(name, program)


@cache
def _version(path: str, arguments: tuple[str, ...]) -> tuple[int, ...]:
    """Empty, and so older than any version, for a program that does not tell."""
    try:
        result = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=VERSION_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ()
    match = re.search(rb"(\d+)\.(\d+)\.(\d+)", result.stdout)
    return tuple(map(int, match.groups())) if match else ()


def _cached(name: str, program: _Program) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kubebraid"
    prefix = folder / "-".join([program.package, *re.findall(r"\d+", program.versions)])
    binary, complete = prefix / "bin" / name, prefix / "complete"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and binary.exists()):
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
            # In a thread, as the caller's may be running an event loop. This pool does not hold up Ctrl-C.
            with ThreadPool(1) as pool:
                pool.apply(asyncio.run, (_fetch(name, program, prefix, folder / "downloads"),))
            complete.touch()
    return binary


async def _fetch(name: str, program: _Program, prefix: Path, downloads: Path) -> None:
    missing = f"{name} {'.'.join(map(str, program.oldest))} or later is not in KUBEBUILDER_ASSETS or on PATH"
    try:
        import rattler
    except ImportError:
        raise BinaryNotFound(
            f"{missing}. To have it fetched, install kubebraid's `demo` extra: pip install '.[demo]'"
        ) from None
    print(f"Fetching {name} from conda-forge into {prefix}", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{program.package} {program.versions}"],
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except Exception as error:  # rattler's errors share no narrower base
        raise BinaryNotFound(f"{missing}, and fetching it from conda-forge failed: {error}") from error

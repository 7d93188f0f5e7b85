import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from kubebraid.testing import BinaryNotFound, find_binary


def program(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def fetches(monkeypatch):
    """Stands in for conda-forge. Lists the prefixes installed, of which the first `failures` break."""

    class Fetches(list):
        failures = 0

    async def solve(*arguments, **options):
        return []

    async def install(records, prefix, **options):
        installed.append(prefix)
        program(prefix / "bin/kubectl", "fetched")
        await asyncio.sleep(0.05)
        if len(installed) <= installed.failures:
            raise OSError("connection reset")

    installed = Fetches()
    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    return installed


def test_each_program_comes_from_the_assets_before_path(tmp_path):
    etcd = program(tmp_path / "assets/etcd", "etcd Version: 3.3.0")
    program(tmp_path / "path/etcd", "etcd Version: 3.6.4")
    kubectl = program(tmp_path / "path/kubectl", "Client Version: v1.100.0")
    assert (find_binary("etcd"), find_binary("kubectl")) == (etcd, kubectl)


@pytest.mark.parametrize("says", ["Client Version: v1.32.4-dispatcher", "Client Version: v1.9.0", "usage"])
async def test_an_old_program_on_path_is_passed_over_even_inside_an_event_loop(tmp_path, fetches, says):
    program(tmp_path / "path/kubectl", says)
    assert find_binary("kubectl").is_relative_to(tmp_path / "cache")


def test_callers_at_the_same_time_share_one_fetch(fetches):
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(find_binary, ["kubectl"] * 4))
    assert len(fetches) == 1
    assert found == {fetches[0] / "bin/kubectl"}


def test_a_broken_fetch_is_reported_and_its_remains_are_not_used(fetches):
    fetches.failures = 1
    with pytest.raises(BinaryNotFound, match=r"kubectl 1\.34 or later.*connection reset"):
        find_binary("kubectl")
    assert find_binary("kubectl").exists()
    assert len(fetches) == 2


def test_without_rattler_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(BinaryNotFound, match="`demo` extra"):
        find_binary("etcd")


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import kubebraid.testing.plugin", {"cryptography", "msgspec", "rattler"}),
        ("from kubebraid.testing import *", {"pytest", "rattler"}),
    ],
)
def test_imports_load_only_what_they_need(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

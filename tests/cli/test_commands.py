"""The commands as a person meets them."""

import os
import pty
import re
import resource
import select
import shlex
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.hubs import PATIENCE, Hub, eventually, kubebraid
from tests.relay import context, write_members


@contextmanager
def terminal(*arguments):
    """A command on a terminal, and a function that reads the screen until it shows a pattern."""
    ours, theirs = pty.openpty()
    command, screen = [sys.executable, "-m", "kubebraid", *map(str, arguments)], bytearray()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, process_group=0
    )

    def shows(pattern, typed=""):
        os.write(ours, typed.encode())
        while not re.search(pattern, text := screen.decode(errors="replace")):
            assert select.select([ours], [], [], PATIENCE * 2)[0], text
            screen.extend(os.read(ours, 1 << 16))
        return text

    try:
        yield process, shows
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_a_first_run_on_a_terminal_asks_before_it_connects(clusters, tmp_path):
    marker = tmp_path / "logged-in"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "touch", "args": [str(marker)]}
    members = write_members(
        tmp_path / "members", context(clusters[0]), context(clusters[1], user={"exec": plugin})
    )
    serve = "serve", "--kubeconfig", members, "--data-dir", tmp_path / "hub", "--listen", "127.0.0.1:0"
    with terminal(*serve) as (process, shows):
        assert re.search(rf"staging +{clusters[1].url} +\(runs touch", shows("Go ahead"))
        shows("nothing was contacted", typed="n\n")
        assert (process.wait(PATIENCE), marker.exists(), (tmp_path / "hub").exists()) == (1, False, False)
    with terminal(*serve) as (process, shows):
        shows("Go ahead")
        screen = shows("1 of 2 clusters synced", typed="y\n")
        assert f"export KUBECONFIG={tmp_path}/hub/kubeconfig" in screen
        assert ("━" in screen, marker.exists()) == (True, True)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    with terminal(*serve) as (process, shows):
        assert "Go ahead" not in shows("Serving at")


def test_the_folder_is_private_and_takes_one_hub(clusters, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))

    (tmp_path / "hub").mkdir(0o755)
    with Hub(tmp_path / "hub", clusters[0].kubeconfig, "--resource", "ns,podz", preexec_fn=few_files) as hub:
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (hub.folder, *hub.folder.iterdir())}
        assert (modes.pop("hub"), set(modes.values()), "store.db-wal" in modes) == (0o700, {0o600}, True)
        second = kubebraid("serve", "--kubeconfig", clusters[0].kubeconfig, "--data-dir", hub.folder)
        assert second.returncode == 1
        assert second.stderr.startswith(
            f"kubebraid: another hub (process {hub.process.pid}) is using {hub.folder}"
        )
        for environment in (
            {"KUBEBRAID_DATA_DIR": hub.folder, "KUBECONFIG": os.devnull},
            {"KUBECONFIG": hub.kubeconfig},
        ):
            status = kubebraid("status", "--wait", env=environment)
            assert (status.returncode, status.stdout.splitlines()[1].split()[:3]) == (
                0,
                ["prod", "yes", "1/1"],
            )
        assert "cannot raise the limit of 512 open files" in hub.log
        eventually(lambda: "no cluster has a resource 'podz'" in hub.log)
        assert hub.stop() == 0
    assert "is `kubebraid serve` running?" in kubebraid("status", "--data-dir", hub.folder).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--kubeconfig absent", "absent: No such file or directory"),
        ("--kubeconfig members --context nope", "no contexts that match nope in members"),
        ("--kubeconfig members --config members", "members:1: unknown key"),
        ("--kubeconfig members --retention soon", "--retention: 'soon' is not a duration"),
        ("--kubeconfig members --store redis://x", "give sqlite:PATH or memory:"),
        ("--kubeconfig members --store sqlite:members", "file is not a database"),
        ("--kubeconfig members --listen 127.0.0.1:TAKEN", "Address already in use; choose another address"),
        ("--kubeconfig members --data-dir members", "members"),
    ],
)
def test_a_hub_that_cannot_start_says_why_in_one_line(clusters, tmp_path, arguments, message):
    members = write_members(tmp_path / "members", context(clusters[0])).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = arguments.replace("TAKEN", str(taken.getsockname()[1])).split()
        result = kubebraid("serve", "--data-dir", "hub", "--listen", "127.0.0.1:0", *arguments, cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, line.startswith("kubebraid: "), message in line) == (1, True, True), line
    assert (tmp_path / "members").read_bytes() == members


def test_a_controller_does_not_write_to_every_context_unasked(clusters):
    result = kubebraid("node-delays", env={"KUBECONFIG": clusters[0].kubeconfig})
    assert (result.returncode, "--context GLOB" in result.stderr) == (1, True)


def test_the_commands_of_the_demo_and_the_manual_work_and_ctrl_c_leaves_nothing(pytestconfig):
    with terminal("demo") as (process, shows):
        screen = shows("Ctrl-C ends")
        kubeconfig, binaries = re.search(r'export KUBECONFIG=(\S+) PATH="\$PATH":(\S+)', screen).groups()
        commands = re.findall(r"^  kubectl (.*)\r$", screen, re.MULTILINE)
        assert len(commands) > 5
        for page in "README.md", "docs/api.md":
            commands += re.findall(
                r"^kubectl ([^#\n]*)", (pytestconfig.rootpath / page).read_text(), re.MULTILINE
            )
        for command in dict.fromkeys(map(str.strip, commands)):
            kubectl = [
                f"{binaries}/kubectl",
                *shlex.split(command.replace(" -w", " -w --request-timeout=2s")),
            ]
            environment = {"KUBECONFIG": kubeconfig, "HOME": Path(kubeconfig).parent}
            result = subprocess.run(
                kubectl, env=environment, capture_output=True, text=True, timeout=PATIENCE
            )
            assert len(result.stdout.splitlines()) > 1, (command, result.stderr)
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 4
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    assert psutil.wait_procs(children, timeout=10)[1] == []
    assert not Path(kubeconfig).exists()

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

OWNER = """
import signal, sys
from kubebraid.testing import ControlPlane
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with ControlPlane() as plane:
    print(plane.folder, flush=True)
    plane.start("doomed")
    sys.stdin.read()
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_nothing_outlives_an_owner_whose_process_group_gets(name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], start_new_session=True, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        children = psutil.Process(owner.pid).children
        eventually(lambda: any(folder.glob("cluster-*/log")))
        eventually(lambda: {"etcd", "kube-apiserver"} <= {child.name() for child in children()})
        descendants = children(recursive=True)
        os.killpg(owner.pid, signal.Signals[name])
        assert owner.wait(60) == -signal.Signals[name]
    eventually(lambda: all(map(has_ended, descendants)))
    assert not folder.exists()

"""A script that ends a process group and removes a folder when its parent is done or dead.

It prints the group for servers to join and the folder for their files, then waits on standard input,
which the kernel closes however the parent ends.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

# A killed server may finish one last write, so removal is tried again this often, for this long.
REMOVAL_INTERVAL = 0.05
REMOVAL_TIMEOUT = 5


def main() -> None:
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    # The group lasts as long as its leader, so its id cannot pass to a stranger while no server runs.
    leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
    folder = tempfile.mkdtemp(prefix="kubebraid-")
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), os.fsencode(f"{leader.pid} {folder}\n"))
    sys.stdin.readline()
    os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
    deadline = time.monotonic() + REMOVAL_TIMEOUT
    while os.access(folder, os.F_OK) and time.monotonic() < deadline:
        shutil.rmtree(folder, ignore_errors=True)
        time.sleep(REMOVAL_INTERVAL)


if __name__ == "__main__":
    main()

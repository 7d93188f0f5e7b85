"""Keeping a second hub away from files in use."""

import fcntl
import os
from pathlib import Path
from typing import TextIO

from kubebraid.store.contract import StoreError


def exclusive(path: Path, what: str) -> TextIO:
    """Lock `path` until the result is closed or the process ends, however it ends."""
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with file:
            raise StoreError(
                f"another hub (process {file.read().strip() or 'unknown'}) is using {what}: "
                "stop it, or choose another with --data-dir or --store"
            ) from None
    file.truncate()
    print(os.getpid(), file=file, flush=True)
    return file

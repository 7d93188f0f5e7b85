"""What each long-running command needs of its process: limits, logging and signals."""

import asyncio
import gc
import logging
import resource
import signal
import ssl
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import uvloop

from kubebraid.cli import CommandError

log = logging.getLogger(__name__)

# Each watch, on either side, takes a file descriptor. macOS refuses more than the last of these.
_OPEN_FILES = (1 << 20, 1 << 16, 10240)
# Kubernetes allows JSON nested 10,000 deep, and one such object must not stop a mirror.
_RECURSION_LIMIT = 11000
_GC_THRESHOLD = 20000


def run_until_signalled(work: Coroutine[Any, Any, None], expected: tuple[type[Exception], ...]) -> int:
    """Each signal cancels `work`. An `expected` error ends the command with one line."""

    async def main() -> None:
        asyncio.get_running_loop().set_exception_handler(_report)
        task = asyncio.create_task(work)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    _start_logging()
    _prepare_process()
    expected += CommandError, OSError
    try:
        uvloop.run(main())
    except* expected as errors:
        raise CommandError(errors.exceptions[0]) from None
    return 0


class _Stderr(logging.Handler):
    """Looks up `sys.stderr` each time, since a progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # A connection that breaks just as its request is cancelled leaves an error that nobody waits for.
    if not isinstance(context.get("exception"), ConnectionError | ssl.SSLError):
        loop.default_exception_handler(context)


def _start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X", handlers=[_Stderr()])
    logging.getLogger("kubebraid").setLevel(logging.INFO)


def _prepare_process() -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.set_threshold(_GC_THRESHOLD)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        with suppress(ValueError, OSError):
            limit = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            soft = limit
            break
    if soft < _OPEN_FILES[-1]:
        log.warning(
            "cannot raise the limit of %d open files, and each watch takes one: see `ulimit -Hn`", soft
        )

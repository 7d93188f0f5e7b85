"""The command line. A command's code is imported only when it runs, so help is instant."""

import importlib
import os
import sys
from collections.abc import Sequence

from kubebraid.cli.arguments import parser


class CommandError(Exception):
    """Ends the command with this message and no traceback."""


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return int(importlib.import_module(f"kubebraid.cli.{options.command.replace('-', '_')}").run(options))
    except CommandError as error:
        print(f"kubebraid: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141

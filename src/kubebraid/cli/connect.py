"""Finding the hub that a client command talks to."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from kubebraid.cli import CommandError
from kubebraid.cli.arguments import default_data_dir
from kubebraid.client import kubeconfig
from kubebraid.client.api import Api
from kubebraid.client.errors import KubeconfigError, Unreachable, one_line
from kubebraid.kube.fleet import HUB_EXTENSION
from kubebraid.kube.status import ApiError


class NoHub(CommandError):
    pass


def find_hub(options: argparse.Namespace) -> kubeconfig.Context:
    """The one that the options name, else one in kubectl's own kubeconfig, else the local one."""
    if not (options.kubeconfig or options.data_dir):
        with suppress(KubeconfigError):
            if context := _fleet_context(()):
                return context
    path = options.kubeconfig or (options.data_dir or default_data_dir()) / "kubeconfig"
    if not options.kubeconfig and not path.exists():
        raise NoHub(
            f"no hub has run in {path.parent}: start one with `kubebraid serve`, or give --kubeconfig"
        )
    try:
        context = _fleet_context((path,))
    except KubeconfigError as error:
        raise NoHub(str(error)) from None
    if not context:
        raise CommandError(f"{path} is not a hub's kubeconfig: give the one that `kubebraid serve` prints")
    return context


def _fleet_context(paths: tuple[Path, ...]) -> kubeconfig.Context | None:
    contexts = kubeconfig.load(paths).contexts
    return next((c for c in contexts if HUB_EXTENSION in c.extensions and "/clusters/" not in c.server), None)


def with_hub(options: argparse.Namespace, action: Callable[[Api], Awaitable[int]]) -> int:
    async def act() -> int:
        api = Api(find_hub(options))
        try:
            return await action(api)
        finally:
            await api.close()

    try:
        return asyncio.run(act())
    except Unreachable as error:
        raise NoHub(f"cannot reach the hub at {error}; is `kubebraid serve` running?") from None
    except ApiError as error:
        raise CommandError(one_line(error.message)) from None

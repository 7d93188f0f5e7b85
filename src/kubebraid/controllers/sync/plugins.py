"""Finding custom syncers."""

import pkgutil
import runpy
from collections.abc import Iterable
from importlib.metadata import entry_points

from kubebraid.controllers.sync.policy import SyncError
from kubebraid.controllers.sync.syncer import Syncer

ENTRY_POINTS = "kubebraid.syncers"


def load_syncers(plugins: Iterable[str]) -> list[Syncer]:
    """Those named as `MODULE:CLASS` or `FILE.py:CLASS`, then the installed ones for other resources."""
    named = [_load(each) for each in dict.fromkeys(plugins)]
    installed = [_load(f"{each.module}:{each.attr}") for each in entry_points(group=ENTRY_POINTS)]
    taken = {each.resource for each in named}
    return named + [each for each in installed if each.resource not in taken]


def _load(plugin: str) -> Syncer:
    place, _, name = plugin.rpartition(":")
    if not (place and name):
        raise SyncError(f"the plugin {plugin!r} is not MODULE:CLASS or FILE.py:CLASS")
    try:
        found = runpy.run_path(place).get(name) if place.endswith(".py") else pkgutil.resolve_name(plugin)
        syncer = found() if isinstance(found, type) and issubclass(found, Syncer) else None
    except Exception as error:
        raise SyncError(f"cannot load the plugin {plugin!r}: {type(error).__name__}: {error}") from error
    if syncer is None:
        raise SyncError(f"the plugin {plugin!r} names no subclass of Syncer")
    return syncer

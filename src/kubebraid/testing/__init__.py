"""Real throwaway Kubernetes API servers and an in-memory fleet, for tests and demos."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubebraid.testing.binaries import BinaryNotFound, find_binary
    from kubebraid.testing.cluster import Cluster
    from kubebraid.testing.fake import FakeFleet
    from kubebraid.testing.plane import ControlPlane
    from kubebraid.testing.processes import StartupError

__all__ = ["BinaryNotFound", "Cluster", "ControlPlane", "FakeFleet", "StartupError", "find_binary"]

_MODULES = {
    "BinaryNotFound": "binaries",
    "find_binary": "binaries",
    "Cluster": "cluster",
    "FakeFleet": "fake",
    "ControlPlane": "plane",
    "StartupError": "processes",
}


def __getattr__(name: str) -> object:
    # Every pytest run on the machine imports this package for its plugin, so it loads nothing until asked.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

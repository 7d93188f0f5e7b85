"""One watch for all your Kubernetes clusters."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubebraid.runtime.public import *  # noqa: F403
else:

    def __getattr__(name):
        # The command line and the hub do not pay for the library. `from kubebraid import hub` asks here too.
        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            public = import_module(f"{__name__}.runtime.public")
            if name in ("__all__", *public.__all__):
                return getattr(public, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

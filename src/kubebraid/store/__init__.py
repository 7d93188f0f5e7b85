"""The durable log: its contract, and the stores that meet it."""

from pathlib import Path

from kubebraid.store.contract import Store, StoreError
from kubebraid.store.sqlite import SQLiteStore


def open_store(url: str) -> Store:
    """Open `sqlite:PATH` (`sqlite:///var/hub.db` is an absolute path) or `memory:`."""
    scheme, _, rest = url.partition(":")
    if scheme == "memory":
        return SQLiteStore(None)
    if scheme == "sqlite" and (path := rest.removeprefix("//")):
        return SQLiteStore(Path(path))
    # Only the scheme is quoted, since the rest of a URL may hold a password.
    raise StoreError(f"cannot use a store URL that starts with {scheme!r}: give sqlite:PATH or memory:")

"""Offers a super cluster's APIs in tenant clusters: content goes down, and status comes back up."""

from kubebraid.controllers.sync.marks import SKIP, super_name
from kubebraid.controllers.sync.plugins import load_syncers
from kubebraid.controllers.sync.policy import SyncError
from kubebraid.controllers.sync.release import release
from kubebraid.controllers.sync.service import Sync
from kubebraid.controllers.sync.sides import Side
from kubebraid.controllers.sync.syncer import Link, Refused, Syncer

__all__ = [
    "SKIP",
    "Link",
    "Refused",
    "Side",
    "Sync",
    "SyncError",
    "Syncer",
    "load_syncers",
    "release",
    "super_name",
]

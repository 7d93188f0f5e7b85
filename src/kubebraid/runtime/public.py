"""The names that `kubebraid` exports."""

from kubebraid.client.errors import KubeconfigError, Unreachable
from kubebraid.kube.refs import Ref
from kubebraid.kube.status import (
    AlreadyExists,
    ApiError,
    BadRequest,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    TooManyRequests,
    Unauthorized,
    Unavailable,
)
from kubebraid.runtime.client import Client
from kubebraid.runtime.controller import Controller
from kubebraid.runtime.errors import (
    HubRefusedWrite,
    Incomplete,
    KeyCollision,
    LeadershipLost,
    UnknownCluster,
    UnknownResource,
    WrongCluster,
)
from kubebraid.runtime.events import Event, Reason
from kubebraid.runtime.fleet import Fleet
from kubebraid.runtime.helpers import (
    add_finalizer,
    owner_reference,
    record_event,
    remove_finalizer,
    set_condition,
)
from kubebraid.runtime.informer import Informer
from kubebraid.runtime.leader import leadership
from kubebraid.runtime.objects import Object
from kubebraid.runtime.own_node import AmbiguousNode, OwnNode
from kubebraid.runtime.queue import Queue
from kubebraid.runtime.scope import Gap

__all__ = [
    "AlreadyExists", "AmbiguousNode", "ApiError", "BadRequest", "Client", "Conflict", "Controller", "Event",
    "Fleet", "Forbidden", "Gap", "HubRefusedWrite", "Incomplete", "Informer", "Invalid", "KeyCollision",
    "KubeconfigError", "LeadershipLost", "NotFound", "Object", "OwnNode", "Queue", "Reason", "Ref",
    "TooManyRequests", "Unauthorized", "Unavailable", "UnknownCluster", "UnknownResource", "Unreachable",
    "WrongCluster", "add_finalizer", "leadership", "owner_reference", "record_event", "remove_finalizer",
    "set_condition",
]  # fmt: skip

"""The one Node that an agent runs on."""

import asyncio
import socket
from typing import Any

from kubebraid.kube.durations import SECOND, parse_duration
from kubebraid.kube.nodes import DELAY_ANNOTATION, HOSTNAME_LABEL
from kubebraid.kube.refs import Ref
from kubebraid.kube.selectors import is_label_key, is_label_value
from kubebraid.runtime.errors import log
from kubebraid.runtime.events import Subscription
from kubebraid.runtime.fleet import Fleet
from kubebraid.runtime.informer import Informer
from kubebraid.runtime.objects import Object
from kubebraid.runtime.scope import Gap

# The event loop holds tasks weakly, and a caller may keep nothing but an informer.
_following: set[asyncio.Task[None]] = set()


class AmbiguousNode(LookupError):
    """Several Nodes have the agent's hostname. `names` lists them."""

    def __init__(self, hostname: str, names: list[str]) -> None:
        super().__init__(f"{len(names)} Nodes have the label {HOSTNAME_LABEL}={hostname}: {', '.join(names)}")
        self.names = names


class OwnNode:
    """Follows one Node, and receives no other: by `name` if given, or else by its hostname label.

    Once exactly one Node has that label, it follows that name for good, so that no later Node or change of
    labels can give an agent another identity. `cluster` may be left out if the fleet has only one.
    """

    def __init__(
        self,
        fleet: Fleet,
        name: str | None = None,
        *,
        hostname: str | None = None,
        cluster: str | None = None,
        metadata_only: bool = False,
        annotation: str = DELAY_ANNOTATION,
    ) -> None:
        if cluster is None and len(fleet.clusters) != 1:
            raise ValueError(f"`cluster` must say which has the Node, of: {', '.join(fleet.clusters)}")
        self.cluster = fleet.cluster(next(iter(fleet.clusters)) if cluster is None else cluster).name
        self._name = name or None
        # As the kubelet derives it.
        self._hostname = (hostname or socket.gethostname()).strip().lower()
        if name and not is_label_key(f"{name}/a"):  # a key's prefix is a DNS subdomain, as a Node's name is
            raise ValueError(f"{name!r} is not a Node's name, which is a DNS subdomain in lower case")
        if not name and not (self._hostname and is_label_value(self._hostname)):
            raise ValueError(
                f"the hostname {self._hostname!r} cannot be a label's value: give the Node's name"
            )
        self._fleet = fleet
        self._annotation = annotation
        self._text: str | None = None
        self._delay = 0.0
        self._changed = asyncio.Event()
        self._informers: list[Informer[Any]] = []
        self._nodes = self.informer(metadata_only=metadata_only)
        _following.add(task := asyncio.create_task(self._follow(self._nodes.events())))
        task.add_done_callback(_following.discard)

    @property
    def name(self) -> str | None:
        """The Node's name, once it is known."""
        self._identify()
        return self._name

    @property
    def delay(self) -> float:
        """The agent's turn, in seconds: the annotation's last good value, and zero before the first."""
        self._read_delay(self._cached())
        return self._delay

    @property
    def gap(self) -> Gap | None:
        """Why what it knows of the Node is not current."""
        return self._nodes.gaps.get(self.cluster)

    def get(self) -> Object[Any] | None:
        """The cached Node, if there is one. Raises `AmbiguousNode`."""
        if len(candidates := self._identify()) > 1:
            raise AmbiguousNode(self._hostname, candidates)
        return self._cached()

    async def wait(self) -> Object[Any]:
        """The Node, as soon as it exists. Raises `AmbiguousNode`."""
        while not self._nodes.closed:
            if node := self.get():
                return node
            await self._changed.wait()
        raise RuntimeError("the OwnNode is closed")

    def informer(self, *, metadata_only: bool = False) -> Informer[Any]:
        """Another reader of the same watch, for events or a `Controller`. It switches to the name too.

        While `get` raises `AmbiguousNode`, it holds each of those Nodes.
        """
        self._informers = [each for each in self._informers if not each.closed]
        labels, fields = self._selectors()
        reader: Informer[Any] = self._fleet.informer(
            "nodes", labels=labels, fields=fields, clusters=self.cluster, metadata_only=metadata_only
        )
        self._informers.append(reader)
        return reader

    def close(self) -> None:
        """End the watch, and each of its informers."""
        for each in self._informers:
            each.close()

    def _selectors(self) -> tuple[str, str]:
        return (
            ("", f"metadata.name={self._name}") if self._name else (f"{HOSTNAME_LABEL}={self._hostname}", "")
        )

    def _cached(self) -> Object[Any] | None:
        return self._nodes.get(Ref(self.cluster, "", name)) if (name := self.name) else None

    @property
    def _awaits_list(self) -> bool:
        """Whether the cache may hold only one of two matches."""
        return not self._nodes.closed and (gap := self.gap) is not None and gap.state != "stale"

    def _identify(self) -> list[str]:
        """While the name is unknown, the candidates. If there is just one, switch to it."""
        if self._name or self._nodes.closed or self._awaits_list:
            return []
        names = sorted(node.name for node in self._nodes.list())
        if len(names) == 1:
            self._name = names[0]
            labels, fields = self._selectors()
            for each in self._informers:
                if not each.closed:
                    each.select(labels=labels, fields=fields)
        return names

    def _read_delay(self, node: Object[Any] | None) -> None:
        text = node.annotations.get(self._annotation) if node else None
        if text is None or text == self._text:
            return
        self._text = text
        try:
            if (nanoseconds := parse_duration(text)) < 0:
                raise ValueError("it is negative")
            self._delay = nanoseconds / SECOND
        except ValueError as error:
            log.warning("keeping the delay of %g s, since the Node's is bad: %s", self._delay, error)

    async def _follow(self, events: Subscription[Any]) -> None:
        reported: list[str] = []
        async for event in events:
            while not self._name and self._awaits_list:
                await self._fleet._watches.changed()
            if reported != (reported := self._identify()) and len(reported) > 1:
                log.error("%s", AmbiguousNode(self._hostname, reported))
            if event.ref.name == self._name:
                self._read_delay(event.new)
            self._changed.set()
            self._changed.clear()
        self._changed.set()

"""The library's entry point."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kubebraid.client.backoff import Backoff
from kubebraid.client.errors import KubeconfigError
from kubebraid.client.listwatch import RETRY_SECONDS
from kubebraid.kube.resources import is_glob
from kubebraid.runtime.cache import Cache, Index
from kubebraid.runtime.client import Client
from kubebraid.runtime.errors import UnknownCluster, log
from kubebraid.runtime.informer import Informer
from kubebraid.runtime.objects import Object
from kubebraid.runtime.roster import Roster, read_roster
from kubebraid.runtime.scope import Names, Scope, name_set
from kubebraid.runtime.watch import Transform, Watches, Wish

if TYPE_CHECKING:
    import typing_extensions

    # With a default, which `typing` has from Python 3.13, an informer without `type` needs no annotation.
    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")
File = str | os.PathLike[str]


class Fleet:
    """Many clusters, through a hub or directly: the code that uses it is the same. Made by `connect`."""

    def __init__(self, reads: Roster, writes: Roster | None = None) -> None:
        self._reads = reads
        self._writes = writes or reads
        self._watches = Watches(reads)

    @staticmethod
    @asynccontextmanager
    async def connect(
        kubeconfig: File | None = None, *, clusters: str | Sequence[str] = (), direct: File | None = None
    ) -> AsyncIterator["Fleet"]:
        """The hub of the kubeconfig's current context, if it is one, or else all of its contexts.

        Without `kubeconfig`, it looks where kubectl does, and then for a pod's service account. `clusters`
        are globs of cluster or context names. With `direct`, a kubeconfig of the hub's clusters, informers
        read through the hub while clients talk to the clusters themselves.
        """
        globs = [clusters] if isinstance(clusters, str) else clusters
        async with AsyncExitStack() as stack:
            reads = await _open(stack, kubeconfig, globs)
            writes = None if direct is None else await _open(stack, direct, ())
            if writes and writes.hub:
                raise KubeconfigError(f"{direct}: `direct` must lead to the clusters, not to a hub")
            fleet = Fleet(reads, writes)
            stack.push_async_callback(fleet._watches.close)
            yield fleet

    @property
    def clusters(self) -> dict[str, Mapping[str, str]]:
        """Each cluster's name and labels, reachable or not. Only a hub gives clusters labels."""
        return {name: dict(member.labels) for name, member in sorted(self._reads.members.items())}

    def name_of(self, context: str) -> str:
        """The name of the cluster that a kubeconfig's context, or a cluster's name, stands for."""
        members = self._reads.members
        named = [name for name, member in members.items() if member.context == context]
        return named[0] if named else self.cluster(context).name

    @property
    def read_only(self) -> bool:
        """Whether its clients talk to a hub, which refuses their writes."""
        return self._writes.hub is not None

    async def membership(self) -> AsyncIterator[dict[str, Mapping[str, str]]]:
        """`clusters` now, and again whenever one joins, leaves or is relabelled."""
        told = None
        while not self._watches.closed:
            if told != (told := self.clusters):
                yield self.clusters
            else:
                await self._watches.changed()

    def cluster(self, name: str) -> Client:
        if name not in self._reads.members:
            raise UnknownCluster(f"the fleet has no cluster {name!r}, only: {', '.join(self.clusters)}")
        return Client(name, self._reads, self._writes)

    def informer(
        self,
        resource: str,
        *,
        labels: str = "",
        fields: str = "",
        namespaces: Names = None,
        clusters: Names = None,
        metadata_only: bool = False,
        type: type[T] = Any,  # type: ignore[assignment]  # noqa: A002
        key: Callable[[Object[T]], Hashable] | None = None,
        indexes: Mapping[str, Callable[[Object[T]], Hashable | Iterable[Hashable]]] = {},
        transform: Transform | None = None,
    ) -> Informer[T]:
        """Start following `resource`, spelled as for kubectl. The servers apply what selects objects.

        `type` is the msgspec type of each object's `value`. `key` gives an object one value to be found by,
        and each of `indexes` one or a list; None gives it none. `transform` maps the object, as a dict, to
        what is cached.
        """
        if not resource or is_glob(resource):
            raise ValueError(f"an informer follows one resource, which {resource!r} does not name")
        scope = Scope(resource.lower(), namespaces=name_set(namespaces), clusters=name_set(clusters))
        wish = Wish(scope.with_labels(labels).with_fields(fields), not metadata_only, transform)
        indexed: dict[str | None, Index] = {n: Index(f"the index {n!r}", f) for n, f in indexes.items()}
        if key:
            indexed[None] = Index("the key function", lambda each: [key(each)])
        return Informer(self._watches, wish, Cache(wish.whole, type, indexed))


async def _keep_following(roster: Roster) -> None:
    backoff = Backoff(*RETRY_SECONDS)
    while True:
        try:
            return await roster.follow()
        except Exception:
            log.exception("cannot follow the fleet's clusters")
        await asyncio.sleep(backoff.delay())


async def _open(stack: AsyncExitStack, kubeconfig: File | None, globs: Sequence[str]) -> Roster:
    roster = await asyncio.to_thread(read_roster, [] if kubeconfig is None else [Path(kubeconfig)], globs)
    stack.push_async_callback(roster.close)
    await roster.start()
    following = asyncio.create_task(_keep_following(roster))
    stack.push_async_callback(asyncio.wait, [following])
    stack.callback(following.cancel)
    return roster

"""One resource of one member: a follower for each namespace, and what they add up to."""

import asyncio
import logging
import math
import time

from kubebraid.client.api import Api
from kubebraid.client.errors import Unreachable, one_line
from kubebraid.hub.cursors import other_cursors, withdraw
from kubebraid.hub.follower import Follower, Target
from kubebraid.kube.fleet import Removal
from kubebraid.kube.status import Forbidden

log = logging.getLogger(__name__)

ALL_NAMESPACES = ""
# Without contact for this long, a mirror is stale.
STALE_SECONDS = 30.0
CRASH_DELAY = 30.0


class Mirror:
    """Follows `namespaces`. While a member has never allowed listing all of them, it follows `fallback`.

    Once the whole was synced there is no falling back: a passing 403 must not delete anything.
    """

    def __init__(self, target: Target, namespaces: tuple[str, ...], fallback: tuple[str, ...]) -> None:
        self.target = target
        self.namespaces = namespaces
        self.fallback = fallback
        self.followers = {namespace: Follower(target, namespace) for namespace in (*namespaces, *fallback)}
        self._task: asyncio.Task[None] | None = None
        self._falling_back: asyncio.Task[None] | None = None

    @property
    def covered(self) -> list[str]:
        """The namespaces whose first list is committed."""
        return [namespace for namespace, follower in self.followers.items() if follower.synced]

    @property
    def whole(self) -> bool:
        """Whether all namespaces are synced and being watched."""
        follower = self.followers.get(ALL_NAMESPACES)
        return follower is not None and follower.synced and follower.lost_at == math.inf

    @property
    def syncing(self) -> bool:
        """Whether a first list is under way, and has met no error."""
        active = (
            self.followers.values()
            if self._falling_back
            else map(self.followers.__getitem__, self.namespaces)
        )
        return any(not follower.synced and not follower.error for follower in active)

    @property
    def stale(self) -> bool:
        since = time.monotonic() - STALE_SECONDS
        return any(follower.synced and follower.lost_at < since for follower in self.followers.values())

    @property
    def error(self) -> str:
        return next((one_line(str(f.error)) for f in self.followers.values() if f.error), "")

    def start(self, api: Api) -> None:
        if self.followers and not self._task:
            self._task = asyncio.create_task(self._run(api))

    async def stop(self, last_contact: float = -math.inf) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
            if self._task is task:
                self._task = None
            for follower in self.followers.values():
                follower.lose(last_contact)

    async def _run(self, api: Api) -> None:
        target = self.target
        while True:
            try:
                self._falling_back = None
                async with asyncio.TaskGroup() as group:
                    if whole := self.followers.get(ALL_NAMESPACES):
                        whole.before_list = self._widen
                        whole.after_failure = lambda: self._fall_back(api, group)
                    for namespace in self.namespaces:
                        group.create_task(self.followers[namespace].run(api))
            except Exception:
                log.exception("the mirror of %s in %s crashed", target.journal.name, target.cluster)
                for follower in self.followers.values():
                    follower.fail(Unreachable("internal error: see the hub's log"))
                await asyncio.sleep(CRASH_DELAY)

    def _fall_back(self, api: Api, group: asyncio.TaskGroup) -> None:
        whole = self.followers[ALL_NAMESPACES]
        if isinstance(whole.error, Forbidden) and not whole.synced and not self._falling_back:
            self._falling_back = group.create_task(self._follow_fallback(api))

    async def _follow_fallback(self, api: Api) -> None:
        target = self.target
        await withdraw(target.journal, target.writer, target.cluster, Removal.UNMIRRORED, keep=self.fallback)
        async with asyncio.TaskGroup() as group:
            for namespace in self.fallback:
                group.create_task(self.followers[namespace].run(api))

    async def _widen(self) -> None:
        """The member lists all namespaces, which takes over from any narrower copy."""
        if self._falling_back:
            self._falling_back.cancel()
            await asyncio.wait([self._falling_back])
            self._falling_back = None
        target = self.target
        await target.writer.flush()
        if narrower := other_cursors(target.journal, target.cluster, keep=(ALL_NAMESPACES,)):
            target.writer.submit(target.journal, notes=dict.fromkeys(narrower))
            await target.writer.flush()
        self.followers |= {namespace: Follower(target, namespace) for namespace in self.fallback}

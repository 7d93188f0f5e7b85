"""Which journals exist and are served, and which mirrors feed them."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping

from kubebraid.hub.config import Policy
from kubebraid.hub.coverage import same_shape
from kubebraid.hub.cursors import clusters_in, withdraw
from kubebraid.hub.follower import Target
from kubebraid.hub.journal import Journal
from kubebraid.hub.member import Member
from kubebraid.hub.mirror import ALL_NAMESPACES, Mirror
from kubebraid.hub.writer import Writer
from kubebraid.kube.fleet import MEMBERS, Removal
from kubebraid.kube.resources import Resource, version_priority
from kubebraid.store.contract import Store, revision_at

log = logging.getLogger(__name__)

CONCURRENT_LISTS = 6


class Catalog:
    """Only one task may call the methods that change it.

    A version is in use once some member prefers it, and stays so while any serves it, so that informers on
    it go on when a CRD gains a newer one.
    """

    def __init__(self, store: Store, writer: Writer) -> None:
        self.journals: dict[str, Journal] = {}  # all that the store has
        self.served: dict[str, Journal] = {}
        self._store = store
        self._writer = writer
        self._slots = asyncio.Semaphore(CONCURRENT_LISTS)
        self._coverage: Counter[str] = Counter()
        self._condemned: set[str] = set()  # logs that the store has yet to erase

    async def load(self) -> Journal:
        """Open every journal, and return the one of members."""
        for name in await self._store.names():
            if journal := await Journal.open(self._store, name):
                self.journals[name] = journal
        if MEMBERS.id not in self.journals:
            self.journals[MEMBERS.id] = await Journal.create(self._store, MEMBERS)
        self.served[MEMBERS.id] = self.journals[MEMBERS.id]
        return self.journals[MEMBERS.id]

    def resources(self) -> list[Resource]:
        """What the fleet serves, with each resource's versions ordered by how many members have them."""
        resources = (journal.resource for journal in self.served.values())
        return sorted(resources, key=lambda r: (-self._coverage[r.id], version_priority(r.version)))

    async def arrange(self, members: Mapping[str, Member], policy: Policy) -> None:
        """Give each member the mirrors that the policy and the fleet's versions call for."""
        await self._erase()
        chosen = {r.id: r for member in members.values() for r in policy.choose(member.resources)}
        names = {resource.name for resource in chosen.values()} - {MEMBERS.name}
        in_use = [name for name, journal in self.journals.items() if journal.resource.name in names]
        offers = {
            name: offered
            for name in dict.fromkeys([*in_use, *(name for name, r in chosen.items() if r.name in names)])
            if (offered := [(m, r) for m in members.values() if (r := m.offers.get(name)) and r.watchable])
        }
        for name, journal in list(self.journals.items()):
            if name in offers or name == MEMBERS.id:
                continue
            await self._stop_mirrors(journal, members)
            if policy.choose((journal.resource,)):  # still wanted, so it is the members that dropped it
                await self._withdraw_all_but(journal, ())
            if journal.charter.secret_values:
                await self._drop(journal)
            self._retire(journal)
        for offered in offers.values():
            await self._serve(offered, members, policy)
            await asyncio.sleep(0)

    async def forget(self, member: Member) -> None:
        while member.mirrors:
            await member.mirrors.popitem()[1].stop()
        for journal in self.journals.values():
            await withdraw(journal, self._writer, member.name, Removal.CLUSTER_LEFT)

    async def drop_unused(self, retention: float) -> None:
        """A resource that is no longer mirrored keeps its log while that holds history worth keeping."""
        await self._erase()
        for name, journal in list(self.journals.items()):
            if name not in self.served and journal.head < revision_at(time.time() - retention):
                await self._drop(journal)

    async def _serve(
        self, offered: list[tuple[Member, Resource]], members: Mapping[str, Member], policy: Policy
    ) -> None:
        resource = offered[0][1]
        rule = policy.rule_for(resource)
        journal = self.journals.get(resource.id)
        if journal and (
            journal.charter.secret_values != rule.secret_values
            or not any(same_shape(journal.resource, theirs) for _, theirs in offered)
        ):
            await self._stop_mirrors(journal, members)
            await self._withdraw_all_but(journal, ())
            await self._drop(journal)
            journal = None
        if not journal:
            journal = self.journals[resource.id] = await Journal.create(
                self._store, resource, rule.secret_values
            )
        fitting = {member.name: theirs for member, theirs in offered if same_shape(journal.resource, theirs)}
        journal.resource, journal.rule = next(iter(fitting.values())), rule  # short names may have changed
        self.served[resource.id] = journal
        self._coverage[resource.id] = len(fitting)

        await self._stop_mirrors(journal, {name: m for name, m in members.items() if name not in fitting})
        await self._withdraw_all_but(journal, tuple(fitting))
        for name in fitting:
            await self._mirror(members[name], journal)

    async def _mirror(self, member: Member, journal: Journal) -> None:
        namespaces = _namespaces(member, journal)
        if mirror := member.mirrors.get(journal.name):
            if (mirror.target.rule, mirror.namespaces, mirror.fallback) == (journal.rule, *namespaces):
                return
            await self._stop_mirrors(journal, {member.name: member})
        followed, fallback = namespaces
        if ALL_NAMESPACES not in followed:
            await withdraw(journal, self._writer, member.name, Removal.UNMIRRORED, keep=followed)
        target = Target(member.name, journal, journal.rule, self._writer, self._slots, member.changed)
        member.add(Mirror(target, followed, fallback))

    async def _stop_mirrors(self, journal: Journal, members: Mapping[str, Member]) -> None:
        for member in members.values():
            if mirror := member.mirrors.pop(journal.name, None):
                await mirror.stop()
                await self._writer.flush()
                member.changed()

    async def _withdraw_all_but(self, journal: Journal, clusters: tuple[str, ...]) -> None:
        for cluster in clusters_in(journal).difference(clusters):
            await withdraw(journal, self._writer, cluster, Removal.UNMIRRORED)

    def _retire(self, journal: Journal) -> None:
        self.served.pop(journal.name, None)
        for watcher in journal.feed.watchers:
            watcher.finish()

    async def _drop(self, journal: Journal) -> None:
        self._retire(journal)
        del self.journals[journal.name]
        self._condemned.add(journal.name)
        await self._erase()

    async def _erase(self) -> None:
        for name in list(self._condemned):
            await self._writer.flush()
            await self._store.drop(name)
            self._condemned.remove(name)


def _namespaces(member: Member, journal: Journal) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The namespaces to follow, and those to try if that is forbidden."""
    if not journal.resource.namespaced:
        return (ALL_NAMESPACES,), ()
    of_rule, of_cluster = journal.rule.namespaces, member.record.namespaces
    if of_rule or of_cluster:
        return tuple(sorted(set(of_rule or of_cluster) & set(of_cluster or of_rule))), ()
    return (ALL_NAMESPACES,), member.record.fallback

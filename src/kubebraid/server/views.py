"""The fleet view and the cluster views: what a request's names mean, and how the answer spells them."""

from collections.abc import Iterable, Mapping

from kubebraid.hub.coverage import describe
from kubebraid.hub.documents import Spelling
from kubebraid.hub.hub import Hub
from kubebraid.hub.journal import Journal
from kubebraid.hub.selection import NAME, NAMESPACE, FieldRequirement, Selection, equals
from kubebraid.kube.fleet import CLUSTER, MEMBERS
from kubebraid.kube.selectors import parse_fields, parse_labels
from kubebraid.kube.status import NotFound, Unavailable
from kubebraid.server.routes import Route, no_such_path

_QUALIFIABLE = (NAME, NAMESPACE, "spec.nodeName")
_OF_INVOLVED = ("involvedObject.", "regarding.")


class View:
    """One request's place in the hub. `cluster` is set when its path names one, in either way."""

    def __init__(self, hub: Hub, journal: Journal, route: Route) -> None:
        if route.namespace and not journal.resource.namespaced:
            raise no_such_path()
        self.hub = hub
        self.journal = journal
        self.cluster, self.namespace, self.name = route.cluster, route.namespace, route.name
        self.spelling = Spelling.PLAIN
        if route.cluster or journal.name == MEMBERS.id:
            return
        self.spelling = Spelling.NAMESPACE
        if "@" in route.namespace:  # no real namespace has one, so the rest must be a member
            self.namespace, _, self.cluster = route.namespace.rpartition("@")
            require_member(hub, self.cluster)
            if not self.namespace:
                raise no_such_path()
        else:
            self.name, self.cluster = self._split(route.name)
            if route.namespace and (route.watch or not route.name):
                self.spelling = Spelling.NAME

    @property
    def clusters(self) -> Iterable[str]:
        return (self.cluster,) if self.cluster else self.hub.members

    def selection(self, query: Mapping[str, str]) -> Selection:
        labels = [*parse_labels(query.get("labelSelector", ""))]
        given = parse_fields(query.get("fieldSelector", ""))
        clusters = [self.cluster] if self.cluster else []
        fields = [
            FieldRequirement(equals(key, v))
            for key, v in ((NAMESPACE, self.namespace), (NAME, self.name))
            if v
        ]
        # Under a qualified namespace a name is a real one, whatever it ends with.
        literal_names = bool(self.cluster and self.namespace) or any(
            r.key.endswith(".namespace") and r.operator == "in" and self._split(*r.values)[1] for r in given
        )
        for requirement in given:
            key, cluster = requirement.key, ""
            qualifiable = key in _QUALIFIABLE or key.startswith(_OF_INVOLVED)
            if (
                self.spelling is not Spelling.PLAIN
                and qualifiable
                and not (literal_names and key.endswith(".name"))
            ):
                value, cluster = self._split(*requirement.values)
                requirement = requirement._replace(values=frozenset([value]))
            if cluster and requirement.operator == "in":
                clusters.append(cluster)
                cluster = ""
            fields.append(FieldRequirement(requirement, cluster))
        labels += [equals(CLUSTER, cluster) for cluster in clusters]
        selectable = self.journal.selectable(self.clusters) if given else {}
        return Selection(self.journal.resource, tuple(labels), fields, selectable, self.hub.labels)

    def _split(self, qualified: str) -> tuple[str, str]:
        value, at, cluster = qualified.rpartition("@")
        return (value, cluster) if at and value and cluster in self.hub.members else (qualified, "")


def require_member(hub: Hub, name: str) -> None:
    if name not in hub.members:
        raise NotFound(f"there is no cluster {name!r} in this fleet; `kubectl get members` lists them")


async def find_journal(hub: Hub, route: Route) -> Journal:
    """The journal that a route leads to. Saying that there is none waits until the hub can know."""
    unknown: dict[str, str] = {}
    if not (journal := _served(hub, route)):
        unknown = await require_discovery(hub, route.cluster)
        journal = _served(hub, route)
    if journal:
        return journal
    members = [hub.members[route.cluster]] if route.cluster else hub.members.values()
    if resource := next((m.offers[route.resource] for m in members if route.resource in m.offers), None):
        if any(other.resource.name == resource.name for other in hub.catalog.served.values()):
            raise NotFound(f"the hub does not mirror {resource.name} in version {resource.version}")
        raise NotFound(
            f"the hub does not mirror {resource.name}; add it with --resource default {resource.name}"
        )
    if unknown:
        raise Unavailable(
            f"{route.resource} is in no cluster reached so far, and missing are: {describe(unknown)}"
        )
    raise no_such_path()


async def require_discovery(hub: Hub, cluster: str) -> dict[str, str]:
    """Wait briefly for a view's members. Gives those whose resources are unknown, or 503 in a cluster's."""
    await hub.discovered([cluster] if cluster else hub.members)
    if cluster:
        require_member(hub, cluster)
    members = [hub.members[cluster]] if cluster else hub.members.values()
    unknown = {member.name: member.problem or "connecting" for member in members if not member.discovered}
    if cluster and unknown:
        raise Unavailable(f"the hub has not reached {cluster} yet: {unknown[cluster]}")
    return unknown


def _served(hub: Hub, route: Route) -> Journal | None:
    if route.cluster and route.resource not in hub.members[route.cluster].mirrors:
        return None
    return hub.catalog.served.get(route.resource)

"""Which objects a request asks for. Lists and watches both decide here; indexes only narrow."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from kubebraid.hub.documents import INDEXED_FIELDS, Content, field_term, label_term
from kubebraid.kube.fields import Field
from kubebraid.kube.fleet import CLUSTER, CLUSTER_LABEL_PREFIX
from kubebraid.kube.resources import Resource
from kubebraid.kube.selectors import Requirement, Selector, matches
from kubebraid.kube.status import BadRequest

NAME, NAMESPACE = "metadata.name", "metadata.namespace"
_NEVER_ESCAPED = re.compile(r"[\w.:/@-]+", re.ASCII)


class FieldRequirement(NamedTuple):
    requirement: Requirement
    cluster: str = ""  # if set, the requirement binds only this cluster's objects


def equals(key: str, value: str) -> Requirement:
    return Requirement(key, "in", frozenset([value]))


class Selection:
    """Label and field requirements, sorted by what it takes to check them: cluster, key or document.

    `clusters` maps each member to its labels. A cluster is judged once, by its labels at that time, so a
    selection keeps its meaning while it lives.
    """

    def __init__(
        self,
        resource: Resource,
        labels: Selector,
        fields: list[FieldRequirement],
        selectable: Mapping[str, Field],
        clusters: Mapping[str, Mapping[str, str]],
    ) -> None:
        self._namespaced = resource.namespaced
        self._clusters = clusters
        self._of_cluster = tuple(
            r for r in labels if r.key == CLUSTER or r.key.startswith(CLUSTER_LABEL_PREFIX)
        )
        self._labels = tuple(r for r in labels if r not in self._of_cluster)
        self._of_key = [(r, cluster) for r, cluster in fields if r.key in (NAME, NAMESPACE)]
        try:
            self._fields = [(r, c, selectable[r.key]) for r, c in fields if r.key not in (NAME, NAMESPACE)]
        except KeyError as unknown:
            raise BadRequest(f"field label not supported: {unknown.args[0]}") from None

        self._named = next((sorted(r.values) for r in self._of_cluster if r[:2] == (CLUSTER, "in")), [])
        self.by_cluster_labels = any(r.key != CLUSTER for r in self._of_cluster)
        self.reads_key = bool(self._of_cluster or self._of_key)
        self.reads_document = bool(self._labels or self._fields)
        self._verdicts: dict[str, bool] = {}
        if self.by_cluster_labels:
            self.clusters()

        required = {r.key: min(r.values) for r, cluster in fields if r.operator == "in" and not cluster}
        self.name, self.namespace = required.get(NAME, ""), required.get(NAMESPACE, "")
        indexed = INDEXED_FIELDS.get(resource.name, ())
        self.terms = [{field_term(path, required[path])} for path in indexed if path in required]
        self.terms += [{label_term(r.key, v) for v in r.values} for r in self._labels if r.operator == "in"]
        # Most documents can be turned down by a search for this, without being parsed.
        verbatim = (v for path, v in required.items() if path in selectable and selectable[path].verbatim)
        longest = max(filter(_NEVER_ESCAPED.fullmatch, verbatim), key=len, default="")
        self.needle = f'"{longest}"'.encode() if longest else b""

    def clusters(self) -> list[str]:
        """The members that are selected."""
        return [
            name
            for name in self._named or self._clusters
            if name in self._clusters and self._admits_cluster(name)
        ]

    def prefixes(self) -> list[str]:
        """Every selected key starts with one of these."""
        placed = self.namespace or not self._namespaced
        rest = f"{self.namespace}/{self.name}" if placed else ""
        if not self._of_cluster and not rest.strip("/"):
            return [""]
        return sorted(f"{cluster}/{rest}" for cluster in self.clusters())

    def slots(self) -> list[Hashable]:
        """Where a watcher is filed. Every change it must hear of has one of these in `slots_of`."""
        if self.name:
            return [(NAME, self.name)]
        if self.terms:
            return [*self.terms[0]]
        if self.namespace:
            return [(NAMESPACE, self.namespace)]
        return [(CLUSTER, name) for name in self._named] or [None]

    def admits(self, key: str) -> bool:
        cluster, namespace, name = key.split("/")
        for requirement, only_in in self._of_key:
            value = name if requirement.key == NAME else namespace
            if not requirement.accepts(value) and only_in in ("", cluster):
                return False
        return not self._of_cluster or self._admits_cluster(cluster)

    def accepts(self, key: str, content: Content) -> bool:
        for requirement, only_in, field in self._fields:
            if not requirement.accepts(content.field(field)) and only_in in ("", key.partition("/")[0]):
                return False
        return not self._labels or matches(self._labels, content.labels())

    def _admits_cluster(self, name: str) -> bool:
        if not self._of_cluster:
            return True
        if name not in self._verdicts:
            labels = {
                CLUSTER_LABEL_PREFIX + key: value for key, value in self._clusters.get(name, {}).items()
            }
            self._verdicts[name] = matches(self._of_cluster, labels | {CLUSTER: name})
        return self._verdicts[name]


def slots_of(key: str, *terms: int) -> tuple[Hashable, ...]:
    """The slots that a change meets, given its object's terms before and after."""
    cluster, namespace, name = key.split("/")
    return None, (CLUSTER, cluster), (NAMESPACE, namespace), (NAME, name), *terms

"""Which objects an informer follows, and what it may lack of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from kubebraid.kube.fleet import CLUSTER, CLUSTER_LABEL_PREFIX
from kubebraid.kube.selectors import Requirement, format_labels, matches, parse_fields, parse_labels

Names = str | Iterable[str] | None


class Gap(NamedTuple):
    """Why an informer's view of one cluster is not current.

    `syncing` awaits its first list and `missing` failed to get one: absence from the cache then means
    nothing. `stale` has lost contact, and keeps what it last saw.
    """

    state: Literal["syncing", "missing", "stale"]
    message: str


SYNCING = Gap("syncing", "the first list is under way")


@dataclass(frozen=True)
class Scope:
    """Equal scopes select the same objects. None stands for all namespaces, or all clusters."""

    resource: str
    labels: str = ""
    fields: str = ""
    namespaces: frozenset[str] | None = None
    clusters: frozenset[str] | None = None
    cluster_labels: frozenset[Requirement] = frozenset()

    def with_labels(self, text: str) -> Self:
        selector = parse_labels(text)
        of_clusters = {r for r in selector if r.key == CLUSTER or r.key.startswith(CLUSTER_LABEL_PREFIX)}
        of_objects = tuple(r for r in selector if r not in of_clusters)
        return replace(self, labels=format_labels(of_objects), cluster_labels=frozenset(of_clusters))

    def with_fields(self, text: str) -> Self:
        parse_fields(text)
        return replace(self, fields=text)

    @property
    def can_be_left(self) -> bool:
        """Whether a change can take an object out of this scope."""
        identity = ("metadata.name", "metadata.namespace")
        return bool(self.labels) or any(each.key not in identity for each in parse_fields(self.fields))

    def covers(self, cluster: str, labels: Mapping[str, str]) -> bool:
        if self.clusters is not None and cluster not in self.clusters:
            return False
        values = {CLUSTER_LABEL_PREFIX + key: value for key, value in labels.items()} | {CLUSTER: cluster}
        return matches(tuple(self.cluster_labels), values)

    def labels_at_hub(self, clusters: frozenset[str] | None) -> str:
        named = () if clusters is None else (Requirement(CLUSTER, "in", clusters),)
        return format_labels((*parse_labels(self.labels), *self.cluster_labels, *named))


def name_set(names: Names) -> frozenset[str] | None:
    if names is None:
        return None
    found = frozenset([names] if isinstance(names, str) else names)
    if "" in found:
        raise ValueError("an empty name selects nothing: None stands for all")
    return found

"""Objects by cluster, namespace and name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from kubebraid.kube.refs import Ref
from kubebraid.runtime.objects import Object

V = TypeVar("V")


class Store:
    """Nested, so that no object needs a key of its own and one cluster is reached without the others."""

    def __init__(self) -> None:
        self.clusters: dict[str, dict[str, dict[str, Object[Any]]]] = {}

    def __len__(self) -> int:
        return sum(len(names) for namespaces in self.clusters.values() for names in namespaces.values())

    def get(self, ref: Ref) -> Object[Any] | None:
        cluster, namespace, name = ref
        try:
            return self.clusters[cluster][namespace][name]
        except KeyError:
            return None

    def scan(self, cluster: str | None = None, namespace: str | None = None) -> Iterator[Object[Any]]:
        for namespaces in _one_or_all(self.clusters, cluster):
            for names in _one_or_all(namespaces, namespace):
                yield from names.values()

    def put(self, objects: Iterable[Object[Any]]) -> tuple[list[Object[Any] | None], list[Object[Any]]]:
        """Store each object, and return the old and the new versions of those that changed."""
        olds, news, previous = [], [], None
        for new in objects:
            if (shared := new._shared) is not previous:
                names = self.clusters.setdefault(shared.cluster, {}).setdefault(shared.namespace, {})
                previous = shared
            if (old := names.get(new.name)) is not None:
                if old == new:
                    continue
                # Or else every change would cost an object the memory that it shares with its replicas.
                new = replace(new, name=old.name, _shared=old._shared if old._shared == shared else shared)
            names[new.name] = new
            olds.append(old)
            news.append(new)
        return olds, news

    def remove(self, ref: Ref) -> Object[Any] | None:
        if (old := self.get(ref)) is not None:
            namespaces = self.clusters[ref.cluster]
            del namespaces[ref.namespace][ref.name]
            if not namespaces[ref.namespace]:
                del namespaces[ref.namespace]
            if not namespaces:
                del self.clusters[ref.cluster]
        return old


def _one_or_all(mapping: Mapping[str, V], key: str | None) -> Iterable[V]:
    if key is None:
        return mapping.values()
    return [mapping[key]] if key in mapping else []

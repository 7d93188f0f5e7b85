"""One informer's objects, indexes and subscribers."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any
from weakref import WeakSet

from kubebraid.kube.refs import Ref
from kubebraid.runtime.errors import log
from kubebraid.runtime.events import Event, Reason, Subscription
from kubebraid.runtime.objects import Object
from kubebraid.runtime.store import Store

Indexer = Callable[[Object[Any]], Hashable | Iterable[Hashable]]


class Index:
    """Refs by the values of a user's function. An object for which that raises is logged and left out."""

    def __init__(self, name: str, function: Indexer) -> None:
        self._name = name
        self._function = function
        self._refs: dict[Hashable, set[Ref]] = {}
        self._values: dict[Ref, tuple[Hashable, ...]] = {}  # so that removal never depends on the function

    def __getitem__(self, value: Hashable) -> list[Ref]:
        return sorted(self._refs.get(value, ()))

    def put(self, new: Object[Any]) -> None:
        self.remove(ref := new.ref)
        try:
            found: Any = self._function(new)
            several = isinstance(found, Iterable) and not isinstance(found, str | bytes | tuple)
            values = tuple(set(found if several else [found]) - {None})
        except Exception:
            log.exception("%s failed for %r, which it will not find", self._name, new)
            return
        if values:
            self._values[ref] = values
        for value in values:
            self._refs.setdefault(value, set()).add(ref)

    def remove(self, ref: Ref) -> None:
        for value in self._values.pop(ref, ()):
            self._refs[value].remove(ref)
            if not self._refs[value]:
                del self._refs[value]


class Cache:
    """Store, indexes and events change in one step, with no await between them."""

    def __init__(self, whole: bool, as_type: Any, indexes: Mapping[str | None, Index]) -> None:
        self.store = Store()
        self.indexes = indexes
        self.subscriptions = WeakSet[Subscription[Any]]()
        self.whole = whole
        # Clusters that may hold objects from an earlier watch, and what to say of those the new one lacks.
        self.leftovers: dict[str, Reason] = {}
        self._type = as_type

    def put(self, objects: list[Object[Any]]) -> None:
        if objects and (self._type is not Any or (not self.whole and objects[0]._content is not None)):
            objects = [
                Object(
                    o.name,
                    o.resource_version,
                    o._shared,
                    o._own,
                    o._content if self.whole else None,
                    self._type,
                )
                for o in objects
            ]
        olds, news = self.store.put(objects)
        for index in self.indexes.values():
            for new in news:
                index.put(new)
        if self.subscriptions:
            events: list[Event[Any]] = []
            for old, new in zip(olds, news, strict=True):
                if old is not None and old._own != new._own and old.uid != new.uid:
                    events.append(Event("deleted", old, None, Reason.DELETED))
                    old = None
                events.append(Event("added" if old is None else "modified", old, new))
            self._publish(events)

    def remove(self, ref: Ref, reason: Reason) -> None:
        if (old := self.store.remove(ref)) is not None:
            for index in self.indexes.values():
                index.remove(ref)
            self._publish([Event("deleted", old, None, reason)])

    def _publish(self, events: list[Event[Any]]) -> None:
        for subscription in self.subscriptions:
            subscription._push(events)

"""The identity of an object in a fleet."""

from typing import NamedTuple


class Ref(NamedTuple):
    """Names one object of a resource in the whole fleet. `namespace` is "" if it has none."""

    cluster: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}@{self.cluster}".removeprefix("/")

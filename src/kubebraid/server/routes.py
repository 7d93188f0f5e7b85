"""Reading a request's path: which view, and which resource or other endpoint."""

from typing import NamedTuple
from urllib.parse import unquote

from kubebraid.kube.status import NotFound

_OF_NAMESPACE = ("status", "finalize")


class Route(NamedTuple):
    cluster: str  # "" in the fleet view
    segments: list[str]  # what follows the view's prefix
    resource: str = ""  # its id, if the path leads to one
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    watch: bool = False  # the deprecated /watch/ form


def no_such_path() -> NotFound:
    return NotFound("the server could not find the requested resource")


def parse_route(path: str) -> Route:
    segments = path.strip("/").split("/")
    if "%" in path:
        segments = [unquote(segment) for segment in segments]
    cluster = ""
    if segments[0] == "clusters" and len(segments) > 1:
        cluster, segments = segments[1], segments[2:] or [""]
        if not cluster:
            raise no_such_path()

    depth = {"api": 2, "apis": 3}.get(segments[0], len(segments))
    if not (rest := segments[depth:]):
        return Route(cluster, segments)
    if "" in segments:
        raise no_such_path()
    if watch := rest[0] == "watch" and len(rest) > 1:
        rest = rest[1:]
    namespace = ""
    if rest[0] == "namespaces" and len(rest) > 2 and rest[2] not in _OF_NAMESPACE:
        namespace, rest = rest[1], rest[2:]
    resource = "/".join([*segments[1:depth], rest[0]])
    return Route(cluster, segments, resource, namespace, "".join(rest[1:2]), "/".join(rest[2:]), watch)

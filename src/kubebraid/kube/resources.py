"""Resources as discovery describes them, and the ways people spell them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import quote

import msgspec

_VERSION = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?")
_BUILT_IN_K8S_IO = (
    "admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery",
    "events", "flowcontrol.apiserver", "internal.apiserver", "networking", "node", "rbac.authorization",
    "resource", "scheduling", "storage", "storagemigration",
)  # fmt: skip


class Resource(msgspec.Struct, frozen=True, cache_hash=True):
    """One version of one kind of object, on one API server."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    singular: str = ""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    subresources: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """`pods`, `deployments.apps`: the same for every version."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def id(self) -> str:
        """`v1/pods`, `apps/v1/deployments`."""
        return f"{self.api_version}/{self.plural}"

    @property
    def built_in(self) -> bool:
        """Whether kube-apiserver itself defines the group. A custom group always has a dot."""
        return "." not in self.group or self.group.removesuffix(".k8s.io") in _BUILT_IN_K8S_IO

    @property
    def watchable(self) -> bool:
        return "list" in self.verbs and "watch" in self.verbs

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path, escaped."""
        scope = ("namespaces", namespace) if namespace and self.namespaced else ()
        segments = (self.group, self.version, *scope, self.plural, name, subresource)
        if "." in segments or ".." in segments:
            raise ValueError('"." and ".." are not valid names')
        return "/".join(["/apis" if self.group else "/api", *(quote(s, safe="") for s in segments if s)])

    def answers_to(self, spelling: str) -> bool:
        """Whether kubectl's `NAME[.VERSION][.GROUP]`, or a glob of `PLURAL.GROUP`, can mean this."""
        spelling = spelling.lower()
        if is_glob(spelling):
            return fnmatchcase(self.name, spelling)
        name, dot, qualifier = spelling.partition(".")
        return name in (self.plural, self.singular, self.kind.lower(), *self.short_names) and (
            not dot or qualifier in (self.group, f"{self.version}.{self.group}")
        )


def spelling_of(resource: Resource) -> str:
    """The spelling that means this version of this resource and nothing else."""
    return f"{resource.plural}.{resource.version}.{resource.group}"


def is_glob(spelling: str) -> bool:
    return any(character in spelling for character in "*?[")


def resolve(spelling: str, resources: Iterable[Resource]) -> list[Resource]:
    """What `spelling` means among resources in discovery's order of preference, one version of each.

    A glob gives every match. Any other spelling gives the first, as in kubectl, where a resource's own
    name beats another's short name.
    """
    preferred: dict[str, Resource] = {}
    for resource in resources:
        if resource.answers_to(spelling):
            preferred.setdefault(resource.name, resource)
    matches = list(preferred.values())
    if is_glob(spelling):
        return matches
    name = spelling.lower().partition(".")[0]
    return sorted(matches, key=lambda match: name not in (match.plural, match.singular))[:1]


def version_priority(version: str) -> tuple[int, int, int, str]:
    """Sorts as Kubernetes does: v2, v1, v1beta2, v1beta1, v1alpha1, then the rest by name."""
    if not (match := _VERSION.fullmatch(version)):
        return 3, 0, 0, version
    major, stage, minor = match.groups()
    return (None, "beta", "alpha").index(stage), -int(major), -int(minor or 0), ""

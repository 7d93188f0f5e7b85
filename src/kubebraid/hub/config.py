"""The hub's settings, and what they mean for a given resource or context."""

import re
from contextlib import suppress
from functools import lru_cache

import msgspec

from kubebraid.client.contexts import RESERVED_NAMES, is_named
from kubebraid.kube.durations import SECOND, parse_duration
from kubebraid.kube.resources import Resource, is_glob, resolve
from kubebraid.kube.selectors import is_label_value, parse_fields, parse_labels
from kubebraid.kube.status import BadRequest

DEFAULT = "default"
DEFAULT_RESOURCES = (
    "pods", "deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch",
    "cronjobs.batch", "services", "ingresses.networking.k8s.io", "nodes", "namespaces", "persistentvolumes",
    "persistentvolumeclaims",
)  # fmt: skip
SECRETS = "secrets"
EVERY_ITEM = "[]"

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PATH_STEP = re.compile(r"""(?:^|\.)([^.\[\]\s]+)|\['([^']+)'\]|\["([^"]+)"\]|(\[\])""")
_BYTES = {
    "": 1,
    "K": 10**3,
    "M": 10**6,
    "G": 10**9,
    "T": 10**12,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}


class Settings(msgspec.Struct, frozen=True, cache_hash=True, rename="camel", forbid_unknown_fields=True):
    """A mapping in the config file. A bad value raises ValueError, starting with its key."""


class Rule(Settings, frozen=True):
    """Names resources, and restricts what is mirrored of them."""

    name: str
    namespaces: tuple[str, ...] = ()
    label_selector: str = ""
    field_selector: str = ""
    metadata_only: bool = False
    prune: tuple[str, ...] = ()
    keep_managed_fields: bool = False
    secret_values: bool = False

    def __post_init__(self) -> None:
        check_spelling("name", self.name)
        _check_namespaces(self.namespaces)
        for key, parse, text in (
            ("labelSelector", parse_labels, self.label_selector),
            ("fieldSelector", parse_fields, self.field_selector),
        ):
            try:
                parse(text)
            except BadRequest as error:
                raise ValueError(f"{key}: {error}") from None
        for path in self.prune:
            parse_path(path)
        if self.secret_values and (is_glob(self.name) or self.name == DEFAULT):
            raise ValueError("secretValues: only an entry that names secrets may set this")

    @property
    def filtered(self) -> bool:
        return bool(self.label_selector or self.field_selector)


class ClusterSettings(Settings, frozen=True):
    """Applies to the clusters of the contexts that `context`, a name or glob, matches."""

    context: str
    name: str = ""
    labels: dict[str, str] = {}
    namespaces: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_namespaces(self.namespaces)
        if not is_label_value(self.name) or self.name in RESERVED_NAMES:
            raise ValueError(
                f"name: {self.name!r} cannot name a cluster: use up to 63 letters, digits, '-', '_' and '.', "
                f"and none of {', '.join(RESERVED_NAMES)}"
            )
        for key, value in self.labels.items():
            if not (key and is_label_value(key) and is_label_value(value)):
                raise ValueError(f"labels: {key}={value} is not a valid label without a prefix")


class Config(Settings, frozen=True):
    resources: tuple[str | Rule, ...] = (DEFAULT,)
    exclude: tuple[str, ...] = ()
    clusters: tuple[ClusterSettings, ...] = ()
    retention: str = "24h"
    max_store_size: str = "8Gi"

    def __post_init__(self) -> None:
        for key, entries in ("resources", self.resources), ("exclude", self.exclude):
            for entry in entries:
                check_spelling(key, entry if isinstance(entry, str) else entry.name)
        parse_retention(self.retention)
        parse_size(self.max_store_size)
        names = [cluster.name for cluster in self.clusters if cluster.name]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"clusters: two entries have the name {min(twice)!r}")

    def for_contexts(self, contexts: list[str]) -> ClusterSettings:
        """The settings of one cluster. Where several entries set the same thing, the later one wins."""
        merged = ClusterSettings(contexts[0])
        for entry in self.clusters:
            if any(is_named(name, [entry.context]) for name in contexts):
                merged = ClusterSettings(
                    merged.context,
                    entry.name or merged.name,
                    merged.labels | entry.labels,
                    entry.namespaces or merged.namespaces,
                )
        return merged


class Policy(msgspec.Struct, frozen=True, cache_hash=True):
    """Which resources are mirrored, and under which rule."""

    spellings: tuple[str, ...]
    rules: tuple[Rule, ...]
    exclude: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, instead: tuple[str, ...] = ()) -> "Policy":
        """`instead` replaces the config's choice of resources, but lifts none of its restrictions."""
        listed = [Rule(entry) if isinstance(entry, str) else entry for entry in config.resources]
        listed.sort(key=lambda rule: (is_glob(rule.name), rule.name == DEFAULT, rule == Rule(rule.name)))
        rules = tuple(msgspec.structs.replace(r, name=name) for r in listed for name in _expand(r.name))
        spellings = [name for each in instead for name in _expand(each)] or [rule.name for rule in rules]
        return cls(tuple(spellings), rules, tuple(name for each in config.exclude for name in _expand(each)))

    def choose(self, discovered: tuple[Resource, ...]) -> tuple[Resource, ...]:
        """The resources of one member that are wanted, each in the version that it prefers."""
        return _choose(self, discovered)

    def rule_for(self, resource: Resource) -> Rule:
        """The most specific: a name, then `default`, then a glob."""
        return next((rule for rule in self.rules if resource.answers_to(rule.name)), Rule(resource.name))


@lru_cache(maxsize=256)  # most members of a fleet have the same resources
def _choose(policy: Policy, discovered: tuple[Resource, ...]) -> tuple[Resource, ...]:
    allowed = [r for r in discovered if r.watchable and not any(map(r.answers_to, policy.exclude))]
    chosen: list[Resource] = []
    for spelling in policy.spellings:
        if is_glob(spelling):
            chosen += [resource for resource in resolve(spelling, allowed) if resource.name != SECRETS]
        elif built_in := resolve(spelling, (r for r in discovered if r.built_in)):
            chosen += [resource for resource in built_in if resource in allowed]
        else:
            # Which of two custom resources a short spelling means would differ between members.
            chosen += resolve("*", (resource for resource in allowed if resource.answers_to(spelling)))
    return tuple(dict.fromkeys(chosen))


def _expand(spelling: str) -> tuple[str, ...]:
    return DEFAULT_RESOURCES if spelling == DEFAULT else (spelling,)


def parse_path(text: str) -> tuple[str, ...]:
    """The steps of `status.images`, `spec.containers[].env` or `metadata.annotations['x.io/y']`."""
    steps = list(_PATH_STEP.finditer(text))
    path = tuple(step[step.lastindex or 0] for step in steps)
    if "".join(step[0] for step in steps) != text or not path or EVERY_ITEM in (path[0], path[-1]):
        raise ValueError(f"prune: {text!r} is not a path such as spec.containers[].env or a['b.io/c']")
    if path[:2] in (("metadata",), ("metadata", "uid"), ("metadata", "labels")):
        raise ValueError(f"prune: {text} is needed to identify and select objects")
    return path


def parse_retention(text: str) -> float:
    """Seconds."""
    with suppress(ValueError):
        if (nanoseconds := parse_duration(text, days=True)) > 0:
            return nanoseconds / SECOND
    raise ValueError(f"retention: {text!r} is not a duration such as 90m, 24h or 7d")


def parse_size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,19}(?:\.\d+)?) ?([KMGT]i?|)B?", text)):
        raise ValueError(f"maxStoreSize: {text!r} is not a size such as 500Mi or 8Gi")
    return int(float(found[1]) * _BYTES[found[2]])


def check_spelling(key: str, spelling: str) -> None:
    if not re.fullmatch(r"[-A-Za-z0-9.*?!\[\]]+", spelling):
        raise ValueError(f"{key}: {spelling!r} is not one resource's name, or a glob such as '*.argoproj.io'")


def _check_namespaces(namespaces: tuple[str, ...]) -> None:
    for namespace in namespaces:
        if not _NAMESPACE.fullmatch(namespace):
            raise ValueError(f"namespaces: {namespace!r} is not a valid namespace")

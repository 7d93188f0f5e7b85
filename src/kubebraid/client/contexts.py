"""Which contexts of a kubeconfig make up a fleet, and what to call their clusters."""

import hashlib
import itertools
import re
from collections.abc import Container, Sequence
from fnmatch import fnmatchcase

from kubebraid.client.kubeconfig import Context, Kubeconfig
from kubebraid.kube.selectors import MAX_LABEL_LENGTH

RESERVED_NAMES = ("fleet", "fleet-writable")

# What installers call a context. Besides `name`, each group tells namesakes apart, the most telling first.
_NOISY_FORMS = [
    (re.compile(pattern), qualifiers)
    for pattern, qualifiers in [
        (
            r"arn:aws[\w-]*:eks:(?P<region>[^:]*):(?P<account>[^:]*):cluster/(?P<name>.+)",
            ("region", "account"),
        ),
        (r"(?:connect)?(?:gke|gateway)_(?P<project>[^_]+)_(?P<zone>[^_]+)_(?P<name>.+)", ("project", "zone")),
        (r"(?:(?P<user>.*)@)?(?P<name>[^@.]+)\.(?P<region>[^@.]+)\.eksctl\.io", ("region", "user")),
        (r"[^/]*/(?:api-)?(?P<name>[^/:]+):(?P<port>\d+)/(?P<user>.*)", ("port", "user")),  # OpenShift
        (r"(?P<user>.*)@(?P<name>[^@]+)", ("user",)),
    ]
]


def is_named(name: str, globs: Sequence[str]) -> bool:
    """Whether one of `globs` is `name`, brackets and all, or matches it. None at all name everything."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def choose(kubeconfig: Kubeconfig, globs: Sequence[str]) -> list[list[Context]]:
    """The contexts that match any glob (all, given none): a group for each cluster entry, best first."""
    groups: dict[tuple[str, str], list[Context]] = {}
    for context in kubeconfig.contexts:
        if is_named(context.name, globs):
            key = context.cluster_name, "" if context.cluster_name else context.name
            groups.setdefault(key, []).append(context)

    def rank(context: Context) -> tuple[bool, ...]:
        # A context with a namespace often belongs to a user who may see only that one.
        return (
            bool(context.problem),
            context.name != kubeconfig.current,
            bool(context.namespace),
            bool(context.login_command),
        )

    return [sorted(group, key=rank) for group in groups.values()]


def derive_name(context_name: str, taken: Container[str]) -> str:
    """A short name for a context's cluster: a valid label value that is neither taken nor reserved."""
    name, qualifiers = context_name, []
    for form, groups in _NOISY_FORMS:
        if match := form.fullmatch(context_name):
            name, qualifiers = match["name"], [match[group] for group in groups if match[group]]
            break
    name = _label(name) or "cluster"
    suffixes = itertools.chain([""], qualifiers, ["-".join(qualifiers)], map(str, itertools.count(2)))
    candidates = (_label(f"{name}-{suffix}") for suffix in suffixes)
    return next(each for each in candidates if each not in taken and each not in RESERVED_NAMES)


def _label(text: str) -> str:
    label = re.sub(r"-*[^A-Za-z0-9_.-]+-*", "-", text).strip("-_.")
    if len(label) <= MAX_LABEL_LENGTH:
        return label
    digest = hashlib.sha256(label.encode()).hexdigest()[:6]  # long names often differ only at the end
    return f"{label[: MAX_LABEL_LENGTH - len(digest) - 1].rstrip('-_.')}-{digest}"

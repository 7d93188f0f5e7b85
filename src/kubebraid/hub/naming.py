"""Matching a kubeconfig's contexts to members, so that a cluster keeps its name."""

from collections.abc import Collection
from typing import NamedTuple

from kubebraid.client.contexts import derive_name
from kubebraid.client.kubeconfig import Context
from kubebraid.hub.config import ClusterSettings, Config
from kubebraid.hub.member import Record


class Candidate(NamedTuple):
    contexts: list[Context]
    settings: ClusterSettings


class NameClash(Exception):
    pass


def assign_names(
    groups: list[list[Context]], config: Config, known: Collection[Record]
) -> dict[str, Candidate]:
    """The config's name for each cluster, or else the one it had, or else a new one."""
    unnamed = [Candidate(group, config.for_contexts([context.name for context in group])) for group in groups]
    by_entry = {record.entry: record.name for record in known if record.entry}
    by_context = {record.context: record.name for record in known}
    named: dict[str, Candidate] = {}

    for candidate in unnamed:
        if (name := candidate.settings.name) and named.setdefault(name, candidate) is not candidate:
            one, other = named[name].contexts[0].name, candidate.contexts[0].name
            raise NameClash(f"the config gives the name {name!r} to two clusters: {one!r} and {other!r}")
    unnamed = [candidate for candidate in unnamed if not candidate.settings.name]

    for table, attribute in (by_entry, "cluster_name"), (by_context, "name"):
        rest = []
        for candidate in unnamed:
            former = (table.get(getattr(context, attribute)) for context in candidate.contexts)
            if free := next((each for each in former if each and each not in named), None):
                named[free] = candidate
            else:
                rest.append(candidate)
        unnamed = rest

    taken = {record.name for record in known} | named.keys()
    # A context that is a fine name as it stands has the first claim to it.
    for candidate in sorted(unnamed, key=lambda c: derive_name(c.contexts[0].name, ()) != c.contexts[0].name):
        taken.add(name := derive_name(candidate.contexts[0].name, taken))
        named[name] = candidate
    return named

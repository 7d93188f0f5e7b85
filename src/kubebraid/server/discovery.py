"""Discovery, in its legacy and aggregated forms, and the version."""

from collections.abc import Iterable
from typing import Any

from kubebraid.hub.coverage import describe
from kubebraid.hub.hub import Hub
from kubebraid.kube.resources import Resource
from kubebraid.server.exchange import JSON, Exchange
from kubebraid.server.formats import acceptable
from kubebraid.server.routes import Route, no_such_path
from kubebraid.server.views import require_discovery

_AGGREGATED = "APIGroupDiscoveryList"
_VERBS = ("get", "list", "watch")
# The release whose API the hub follows, for a fleet of which no member has answered yet.
_OWN_VERSION = {"major": "1", "minor": "34", "gitVersion": "v1.34.0+kubebraid"}

Groups = dict[str, dict[str, list[Resource]]]  # by group, then by version, the preferred ones first


async def version(exchange: Exchange, hub: Hub, route: Route) -> None:
    """A cluster's own. For the fleet, the oldest member's, since clients pick features by it."""
    await require_discovery(hub, route.cluster)
    members = [hub.members[route.cluster]] if route.cluster else hub.members.values()
    known = [member.record.version for member in members if member.record.version]
    return exchange.json(min(known, key=_release, default=_OWN_VERSION))


def _release(info: dict[str, Any]) -> tuple[int, str]:
    minor = str(info.get("minor", "")).rstrip("+")
    return len(minor), minor


def resources_in(hub: Hub, cluster: str) -> list[Resource]:
    if not cluster:
        return hub.catalog.resources()
    member = hub.members[cluster]
    return [resource for resource in member.resources if resource.id in member.mirrors]


async def discover(exchange: Exchange, hub: Hub, route: Route) -> None:
    unknown = await require_discovery(hub, route.cluster)
    groups = _grouped(resources_in(hub, route.cluster), sort=not route.cluster)
    match route.segments:
        case [root]:
            if unknown and not any(member.discovered for member in hub.members.values()):
                exchange.warn([f"missing clusters: {describe(unknown)}"])
            mine = {name: versions for name, versions in groups.items() if (root == "api") == (not name)}
            return _root(exchange, root, mine)
        case ["apis", group] if group and group in groups:
            return exchange.json(
                {"kind": "APIGroup", "apiVersion": "v1", **_legacy_group(group, groups[group])}
            )
        case ["api", "v1"]:
            return exchange.json(_legacy_resources("v1", groups.get("", {}).get("v1", [])))
        case ["apis", group, name] if group and name in groups.get(group, ()):
            return exchange.json(_legacy_resources(f"{group}/{name}", groups[group][name]))
    raise no_such_path()


def _grouped(resources: Iterable[Resource], sort: bool) -> Groups:
    resources = list(resources)
    groups: Groups = {}
    for resource in resources:
        groups.setdefault(resource.group, {}).setdefault(resource.version, []).append(resource)
    if not sort:
        return groups
    # kubectl gives an ambiguous name to the first group that has it.
    built_in = {resource.group for resource in resources if resource.built_in}
    return dict(sorted(groups.items(), key=lambda pair: (pair[0] not in built_in, "." in pair[0], pair[0])))


def _root(exchange: Exchange, root: str, groups: Groups) -> None:
    for kind, group, name in acceptable(exchange.header(b"accept")):
        if not kind:
            break
        if (kind, group) == (_AGGREGATED, "apidiscovery.k8s.io") and name in ("v2", "v2beta1"):
            exchange.content_type = f"{JSON};g={group};v={name};as={kind}"
            items = [_aggregated_group(*pair) for pair in groups.items()]
            return exchange.json(
                {"kind": kind, "apiVersion": f"{group}/{name}", "metadata": {}, "items": items}
            )
    if root == "api":
        return exchange.json({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
    listed = [_legacy_group(*pair) for pair in groups.items()]
    return exchange.json({"kind": "APIGroupList", "apiVersion": "v1", "groups": listed})


def _legacy_group(group: str, versions: Iterable[str]) -> dict[str, Any]:
    listed = [{"groupVersion": f"{group}/{name}", "version": name} for name in versions]
    return {"name": group, "versions": listed, "preferredVersion": listed[0]}


def _legacy_resources(api_version: str, resources: list[Resource]) -> dict[str, Any]:
    entries = []
    for r in resources:
        common = {"namespaced": r.namespaced, "kind": r.kind}
        entries.append(
            {"name": r.plural, "singularName": r.singular, **common, "verbs": _VERBS, **_aliases(r)}
        )
        if "status" in r.subresources:
            entries.append({"name": f"{r.plural}/status", "singularName": "", **common, "verbs": ["get"]})
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": entries}


def _aggregated_group(group: str, versions: dict[str, list[Resource]]) -> dict[str, Any]:
    return {
        "metadata": {"name": group} if group else {},
        "versions": [
            {"version": name, "resources": list(map(_aggregated_resource, resources)), "freshness": "Current"}
            for name, resources in versions.items()
        ],
    }


def _aggregated_resource(r: Resource) -> dict[str, Any]:
    kind = {"responseKind": {"group": r.group, "version": r.version, "kind": r.kind}}
    status = {"subresources": [{"subresource": "status", **kind, "verbs": ["get"]}]}
    return {
        "resource": r.plural,
        **kind,
        "scope": "Namespaced" if r.namespaced else "Cluster",
        "singularResource": r.singular,
        "verbs": _VERBS,
        **_aliases(r),
        **(status if "status" in r.subresources else {}),
    }


def _aliases(resource: Resource) -> dict[str, Any]:
    aliases = {"shortNames": resource.short_names, "categories": resource.categories}
    return {key: names for key, names in aliases.items() if names}

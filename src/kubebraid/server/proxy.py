"""What a member answers itself: OpenAPI, and live reads."""

from collections.abc import Mapping
from urllib.parse import quote

import msgspec

from kubebraid.client.api import Reply
from kubebraid.client.errors import Unreachable, one_line
from kubebraid.client.listwatch import ListPage
from kubebraid.hub.documents import Content, Intake, Item
from kubebraid.hub.hub import Hub
from kubebraid.hub.journal import Found
from kubebraid.hub.member import Member
from kubebraid.hub.mirror import ALL_NAMESPACES
from kubebraid.kube.fleet import LIVE_HEADER, MEMBERS
from kubebraid.kube.selectors import by_name
from kubebraid.kube.status import ApiError, BadRequest, Forbidden, Unauthorized, Unavailable
from kubebraid.server.caveats import state_restrictions
from kubebraid.server.discovery import resources_in
from kubebraid.server.exchange import Exchange
from kubebraid.server.formats import Format
from kubebraid.server.routes import Route, no_such_path
from kubebraid.server.views import View, require_discovery

TIMEOUT = 30.0
_OPENAPI_ATTEMPTS = 3


async def _ask(member: Member, path: str, params: Mapping[str, str], headers: Mapping[str, str]) -> Reply:
    if not member.api:
        raise Unavailable(f"{member.name} is unreachable: {member.problem or 'connecting'}")
    try:
        return await member.api.request("GET", path, params=params, headers=headers, timeout=TIMEOUT)
    except (Unreachable, Unauthorized) as error:  # a 401 would blame the client's own credentials
        raise Unavailable(f"{member.name} is unreachable: {error}") from None


async def openapi(exchange: Exchange, hub: Hub, route: Route) -> None:
    await require_discovery(hub, route.cluster)
    paths = {r.path().rpartition("/")[0][1:]: r.id for r in resources_in(hub, route.cluster) if r != MEMBERS}
    members = [hub.members[route.cluster]] if route.cluster else list(hub.members.values())
    match route.segments:
        case [_, "v3"]:
            return exchange.json(
                {"paths": {p: {"serverRelativeURL": f"/openapi/v3/{p}"} for p in sorted(paths)}}
            )
        case [_, "v3", *rest] if "/".join(rest) in paths:
            members = [member for member in members if paths["/".join(rest)] in member.mirrors]
        case [_, "v2"]:
            pass
        case _:
            raise no_such_path()
    members.sort(key=lambda member: (not member.api, -len(member.mirrors)))
    passed = {"Accept": exchange.header(b"accept"), "If-None-Match": exchange.header(b"if-none-match")}
    headers = {name: value for name, value in passed.items() if value}
    failure: ApiError = Unavailable("the fleet has no cluster to take OpenAPI from")
    for member in members[:_OPENAPI_ATTEMPTS]:
        try:
            reply = await _ask(member, quote("/" + "/".join(route.segments)), {}, headers)
        except ApiError as error:
            failure = error
            continue
        exchange.content_type = one_line(reply.headers.get("Content-Type", exchange.content_type))
        if "ETag" in reply.headers:
            exchange.add_header("ETag", reply.headers["ETag"])
        return exchange.reply(reply.body, reply.status)
    raise failure


async def live_read(exchange: Exchange, view: View, form: Format) -> None:
    """Answers with the member's own resourceVersions, and shows nothing that its mirror would not."""
    if not view.cluster:
        raise BadRequest(f"a request with {LIVE_HEADER} must name one cluster")
    member, resource, rule = view.hub.members[view.cluster], view.journal.resource, view.journal.rule
    namespaces = mirror.namespaces if (mirror := member.mirrors.get(resource.id)) else ()
    if ALL_NAMESPACES not in namespaces and view.namespace not in namespaces:
        raise Forbidden(f"the hub serves {resource.name} of {member.name} only in: {', '.join(namespaces)}")
    if "." in (view.namespace, view.name) or ".." in (view.namespace, view.name):
        raise no_such_path()
    state_restrictions(exchange, view, form)
    intake = Intake(resource, rule, member.name)
    if view.name:
        reply = await _ask(member, resource.path(view.namespace, view.name), {}, {})
        if not rule.filtered:
            return exchange.reply(form.single(*_found(intake, msgspec.json.decode(reply.body, type=Item))))

    selection = view.selection(exchange.query)
    reply = await _ask(member, resource.path(view.namespace), _narrowing(view, exchange.query), {})
    page = msgspec.json.decode(reply.body, type=ListPage[Item])
    found = [_found(intake, item) for item in page.items or ()]
    found = [f for f in found if selection.admits(f[0]) and selection.accepts(f[0], Content(f[2]))]
    if not view.name:
        items = b",".join(form.item(*each) for each in found)
        return exchange.reply(
            form.opening() + items + form.closing(page.metadata.cursor, page.metadata.token)
        )
    if not found:  # a 404 would pass for proof that it does not exist
        raise Forbidden(f'{resource.name} "{view.name}" is outside what the hub mirrors')
    return exchange.reply(form.single(*found[0]))


def _found(intake: Intake, item: Item) -> Found:
    seen = intake.observe(item)
    return seen.key, int(seen.origin), seen.document


def _narrowing(view: View, query: Mapping[str, str]) -> dict[str, str]:
    """The config's restrictions, and those of the request's selectors that mean the same to a member."""
    rule, labels, fields = view.journal.rule, query.get("labelSelector", ""), query.get("fieldSelector", "")
    selectors = {
        "labelSelector": (rule.label_selector, "" if "kubebraid.io/" in labels else labels),
        "fieldSelector": (
            rule.field_selector,
            "" if "@" in fields else fields,
            view.name and by_name(view.name),
        ),
    }
    params = {name: ",".join(filter(None, parts)) for name, parts in selectors.items()}
    return params | {name: query[name] for name in ("limit", "continue") if name in query}

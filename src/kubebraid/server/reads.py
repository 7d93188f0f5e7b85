"""Get and list."""

from kubebraid.hub.journal import Found
from kubebraid.kube.fleet import MEMBERS
from kubebraid.kube.status import Conflict, Expired, NotFound
from kubebraid.server.caveats import state_coverage, state_restrictions
from kubebraid.server.exchange import Exchange
from kubebraid.server.formats import Format, TableFormat
from kubebraid.server.options import Continuation, ListOptions, parse_revision
from kubebraid.server.views import View

SEND_BYTES = 256 << 10


def no_such_object(view: View) -> NotFound:
    resource = view.journal.resource
    details = {"name": view.name} | ({"group": resource.group} if resource.group else {})
    return NotFound(f'{resource.name} "{view.name}" not found', details | {"kind": resource.plural})


async def get(exchange: Exchange, view: View, form: Format) -> None:
    journal = view.journal
    if not view.hub.is_whole(journal, view.cluster):
        await state_coverage(exchange, view, view.clusters, view.namespace)
    state_restrictions(exchange, view, form)
    if version := exchange.query.get("resourceVersion"):
        journal.require_reached(parse_revision(version))
    found = []
    for cluster in [*view.clusters]:
        if match := await journal.get(f"{cluster}/{view.namespace}/{view.name}"):
            found.append(match)
    if len(found) == 1:
        return exchange.reply(form.single(*found[0]))
    if not found:
        raise no_such_object(view)
    found.sort()
    if isinstance(form, TableFormat):
        rows = b",".join(form.item(*each) for each in found)
        return exchange.reply(form.opening() + rows + form.closing(journal.head))
    raise _ambiguous(view, found)


def _ambiguous(view: View, found: list[Found]) -> Conflict:
    clusters = [key.partition("/")[0] for key, _, _ in found]
    return Conflict(
        f'{view.journal.resource.name} "{view.name}" is in {len(clusters)} clusters ({", ".join(clusters)}): '
        f"name one, as in {view.name}@{clusters[0]}"
    )


async def list_(exchange: Exchange, view: View, form: Format, options: ListOptions) -> None:
    journal, resumed = view.journal, options.continuation
    selection = view.selection(exchange.query)
    clusters = selection.clusters()
    await state_coverage(exchange, view, clusters, selection.namespace, options.revision, wait=not resumed)
    state_restrictions(exchange, view, form)
    if not clusters and journal.name != MEMBERS.id:
        exchange.warn(["no cluster matches the selector"])
    if selection.by_cluster_labels:  # labels may have changed during the wait
        selection = view.selection(exchange.query)

    journal.require_reached(options.revision)
    revision = resumed.revision if resumed else options.revision if options.exact else journal.head
    if revision != journal.head:
        await journal.require_issued(revision)
        if revision < journal.feed.fence:
            raise Expired("the fleet's clusters have changed since that revision: list again")

    parts, size, count, token = [form.opening()], 0, 0, ""
    render, separator = form.item, b""
    async for chunk in journal.select(selection, revision, resumed.key if resumed else ""):
        for key, version, document in chunk:
            if count == options.limit and count:
                token = Continuation(revision, key).token()
                break
            parts += separator, (item := render(key, version, document))
            separator, count, size = b",", count + 1, size + len(item)
            if size > SEND_BYTES:
                await exchange.send(b"".join(parts))
                parts, size = [], 0
        if token:
            break
    exchange.finish(b"".join([*parts, form.closing(revision, token)]))

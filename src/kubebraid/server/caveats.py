"""An answer never passes for more than it is: what it lacks is a warning, or a 503."""

import time
from collections.abc import Iterable

from kubebraid.hub.config import SECRETS
from kubebraid.hub.coverage import describe
from kubebraid.hub.hub import DEPARTURE_SECONDS
from kubebraid.kube.status import Unavailable
from kubebraid.server.exchange import Exchange
from kubebraid.server.formats import Format
from kubebraid.server.views import View
from kubebraid.store.contract import revision_at


async def state_coverage(
    exchange: Exchange,
    view: View,
    clusters: Iterable[str],
    namespace: str,
    replacing: int = 0,
    wait: bool = True,
) -> None:
    """`replacing` is the revision of what the client has, and will swap for this answer."""
    journal = view.journal
    coverage = await view.hub.coverage(journal, clusters, namespace, wait)
    if coverage.missing:
        created = journal.charter.created
        # An informer takes whatever a relist lacks for deleted.
        relisting = 0 < replacing < created and revision_at(time.time() - DEPARTURE_SECONDS) < created
        if relisting or not coverage.served:
            raise Unavailable(
                f"{journal.resource.name} are not mirrored yet from {describe(coverage.missing)}"
            )
    exchange.warn(coverage.warnings())
    if problem := view.hub.writer.problem:
        exchange.warn([f"all clusters are stale: {problem}"])


def state_restrictions(exchange: Exchange, view: View, form: Format) -> None:
    rule, name = view.journal.rule, view.journal.resource.name
    if rule.filtered:
        selectors = ",".join(filter(None, (rule.label_selector, rule.field_selector)))
        exchange.warn([f"the hub mirrors only the {name} that match {selectors}"])
    if rule.metadata_only and form.whole:
        exchange.warn([f"the hub mirrors only the metadata of {name}"])
    elif name == SECRETS and not rule.secret_values and form.whole:
        exchange.warn(["the hub blanks the values of secrets"])

"""The line-ups that several sections share."""

from collections.abc import Iterator

from bench.run import Run
from bench.subjects import Ability, Launch, apiserver, clusterpedia, hub


def fleet(run: Run) -> Iterator[Launch]:
    """Every subject, over many aliases of the member."""
    clusters = [f"c{number}" for number in range(run.options.aliases)]
    yield hub.launch(run.member, clusters, "pods")
    yield apiserver.launch(run.member)
    if binary := run.options.clusterpedia:
        *others, last = run.options.clusterpedia_sync
        # The way of syncing has no bearing on what follows the sync, so that is measured once.
        for sync in others:
            yield clusterpedia.on_postgres(binary, run.member, clusters, sync, Ability.SYNC)
        yield clusterpedia.on_postgres(binary, run.member, clusters, last, ~Ability.WATCH)
        yield clusterpedia.in_memory(binary, run.member, clusters)


def one_cluster(run: Run) -> Iterator[Launch]:
    """Every object is distinct, and every event comes alone."""
    yield hub.launch(run.member, ["c0"], "pods")
    yield apiserver.launch(run.member)
    if binary := run.options.clusterpedia:
        sync = run.options.clusterpedia_sync[-1]
        yield clusterpedia.on_postgres(binary, run.member, ["c0"], sync, Ability.SYNC | Ability.MIRROR)

"""Work that waits its turn."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection

from kubebraid.client.backoff import Backoff
from kubebraid.kube.refs import Ref

# The delay after a ref's first failure, and the longest that doubling takes it to, in seconds.
RETRY_SECONDS = (0.05, 300.0)


class Queue:
    """Refs to work on. A ref waits at most once, and is never handed out again before it is `done`.

    Clusters take turns, and none has more than `per_cluster` refs out at a time, so neither a flood from
    one nor one that hangs delays the others.
    """

    def __init__(self, per_cluster: int = 4, retry: tuple[float, float] = RETRY_SECONDS) -> None:
        if per_cluster < 1:
            raise ValueError(f"per_cluster must be at least 1, not {per_cluster}")
        self._per_cluster = per_cluster
        self._retry = retry
        self._waiting = defaultdict[str, OrderedDict[Ref, None]](OrderedDict)
        self._turns = OrderedDict[str, None]()  # clusters that may have a ref to hand out
        self._out: dict[Ref, bool] = {}  # and whether each was added again meanwhile
        self._busy = Counter[str]()
        self._timers: dict[Ref, asyncio.TimerHandle] = {}
        self._backoffs: dict[Ref, Backoff] = {}
        self._held: Collection[str] = ()
        self._offered = asyncio.Event()

    def __len__(self) -> int:
        """How many refs are waiting, not counting those that are delayed or out."""
        return sum(map(len, self._waiting.values()))

    def add(self, ref: Ref, after: float = 0) -> None:
        """Queue `ref`, now or in `after` seconds. Of several delays, the one that ends first counts."""
        if after > 0:
            loop = asyncio.get_running_loop()
            if not (timer := self._timers.get(ref)) or timer.when() > loop.time() + after:
                self._cancel_delay(ref)
                self._timers[ref] = loop.call_later(after, self._elapsed, ref)
        elif ref in self._out:
            self._out[ref] = True
        else:
            self._waiting[ref.cluster][ref] = None
            self._offer(ref.cluster)

    async def get(self) -> Ref:
        while True:
            while self._turns:
                cluster, _ = self._turns.popitem(last=False)
                waiting = self._waiting.get(cluster)
                if waiting and cluster not in self._held and self._busy[cluster] < self._per_cluster:
                    ref, _ = waiting.popitem(last=False)
                    self._out[ref] = False
                    self._busy[cluster] += 1
                    self._turns[cluster] = None
                    return ref
            self._offered.clear()
            await self._offered.wait()

    def done(self, ref: Ref, *, failed: bool = False) -> None:
        """Give back a ref from `get`. A failed one returns after a delay that doubles until it succeeds."""
        again = self._out.pop(ref)
        self._busy[ref.cluster] -= 1
        if failed:
            self.add(ref, self._backoffs.setdefault(ref, Backoff(*self._retry)).delay())
        else:
            self._backoffs.pop(ref, None)
        if again:
            self.add(ref)
        self._offer(ref.cluster)

    def hold(self, clusters: Collection[str]) -> None:
        """Keep the refs of exactly these clusters waiting, until the next call."""
        released, self._held = [each for each in self._held if each not in clusters], frozenset(clusters)
        for cluster in released:
            self._offer(cluster)

    def drop(self, cluster: str) -> None:
        """Forget a cluster's waiting and delayed refs."""
        self._waiting.pop(cluster, None)
        for ref in [*self._timers, *self._backoffs, *self._out]:
            if ref.cluster == cluster:
                self._cancel_delay(ref)
                self._backoffs.pop(ref, None)
                if ref in self._out:
                    self._out[ref] = False

    def _offer(self, cluster: str) -> None:
        self._turns[cluster] = None
        self._offered.set()

    def _elapsed(self, ref: Ref) -> None:
        del self._timers[ref]
        self.add(ref)

    def _cancel_delay(self, ref: Ref) -> None:
        if timer := self._timers.pop(ref, None):
            timer.cancel()

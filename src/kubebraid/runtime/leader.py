"""Leader election on a Lease, in step with client-go's candidates."""

import asyncio
import math
import random
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from kubebraid.client.errors import Unreachable
from kubebraid.kube.refs import Ref
from kubebraid.kube.status import AlreadyExists, ApiError, Conflict, NotFound
from kubebraid.runtime.client import Client
from kubebraid.runtime.errors import HubRefusedWrite, LeadershipLost, UnknownResource, log
from kubebraid.runtime.objects import Json

_LEASES = "leases.v1.coordination.k8s.io"

# In seconds. These shares of it give client-go's defaults: a leader gives up after 10, and all try every 2.
LEASE_DURATION = 15
_RENEW_DEADLINE = 2 / 3
_RETRY_PERIOD = 2 / 15


@asynccontextmanager
async def leadership(
    client: Client, namespace: str, name: str, *, identity: str = "", duration: int = LEASE_DURATION
) -> AsyncIterator[str]:
    """Wait for the Lease, hold it for the length of the block, and then release it. Gives the identity.

    If it cannot be renewed, the block is cancelled a third of `duration` before another candidate may
    take over, and `LeadershipLost` is raised. No two clocks are compared.
    """
    if duration < 1:
        raise ValueError(f"a Lease lasts at least 1 second, not {duration}")
    identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
    candidate = _Candidate(client, client.ref(namespace, name), identity, duration)
    while (until := await candidate.attempt()) is None:  # noqa: ASYNC110
        await asyncio.sleep(duration * _RETRY_PERIOD * random.uniform(1, 2))
    term = asyncio.timeout_at(until)
    try:
        async with term:
            renewing = asyncio.create_task(candidate.keep(term))
            try:
                yield identity
            finally:
                renewing.cancel()
    except TimeoutError:
        if not term.expired():
            raise
    finally:
        await candidate.release()
    if term.expired():
        raise LeadershipLost(f"{identity} no longer holds the Lease {candidate.ref}")


class _Candidate:
    def __init__(self, client: Client, ref: Ref, identity: str, duration: int) -> None:
        self.ref = ref
        self._client = client
        self._identity = identity
        self._duration = duration
        self._clock = asyncio.get_running_loop().time
        self._observed: Json = {}
        self._observed_at = 0.0

    async def attempt(self) -> float | None:
        """Take or renew the Lease, and return until when that is safe to rely on."""
        until = self._clock() + self._duration * _RENEW_DEADLINE
        try:
            async with asyncio.timeout(self._duration * _RENEW_DEADLINE / 2):  # leaves time for another try
                return until if await self._claim() else None
        except HubRefusedWrite:
            raise
        except (Conflict, AlreadyExists):
            return None
        except (ApiError, Unreachable, UnknownResource, TimeoutError) as error:
            if isinstance(error, UnknownResource) and not self._observed:
                raise
            log.warning("cannot claim the Lease %s: %s", self.ref, str(error) or "no answer in time")
            return None

    async def keep(self, term: asyncio.Timeout) -> None:
        while True:
            await asyncio.sleep(self._duration * _RETRY_PERIOD)
            try:
                until = await self.attempt()
            except Exception:  # the term runs out unless a later attempt succeeds
                log.exception("cannot renew the Lease %s", self.ref)
                continue
            if term.expired():
                return
            if until is not None:
                term.reschedule(until)
            elif self._observed.get("holderIdentity") not in (self._identity, "", None):
                term.reschedule(self._clock())
                return

    async def release(self) -> None:
        with suppress(ApiError, Unreachable, LookupError, TimeoutError):  # it then runs out by itself
            async with asyncio.timeout(self._duration * _RETRY_PERIOD):
                while True:
                    lease = (await self._client.get(_LEASES, self.ref, live=True)).edit()
                    if lease.get("spec", {}).get("holderIdentity") != self._identity:
                        return
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _now()}
                    with suppress(Conflict):  # with the last renewal, still on its way
                        await self._client.update(_LEASES, lease)

    async def _claim(self) -> bool:
        now = _now()
        mine = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        try:
            lease = (await self._client.get(_LEASES, self.ref, live=True)).edit()
        except NotFound:
            # Whoever held a deleted Lease goes on leading until it notices.
            if self._held_by_another():
                return False
            metadata = {"namespace": self.ref.namespace, "name": self.ref.name}
            spec = mine | {"acquireTime": now, "leaseTransitions": 0}
            self._observe((await self._client.create(_LEASES, {"metadata": metadata, "spec": spec}))["spec"])
            return True
        self._observe(spec := lease.get("spec") or {})
        if self._held_by_another():
            return False
        if spec.get("holderIdentity") != self._identity:
            mine |= {"acquireTime": now, "leaseTransitions": self._observed.get("leaseTransitions", 0) + 1}
        lease["spec"] = spec | mine
        self._observe((await self._client.update(_LEASES, lease))["spec"])
        return True

    def _observe(self, spec: Json) -> None:
        if spec != self._observed:
            self._observed, self._observed_at = spec, self._clock()

    def _held_by_another(self) -> bool:
        expires = self._observed_at + self._observed.get("leaseDurationSeconds", 0)
        return (
            self._observed.get("holderIdentity") not in (self._identity, "", None) and self._clock() < expires
        )


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"

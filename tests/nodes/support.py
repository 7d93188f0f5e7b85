import asyncio
import functools
import inspect
import selectors
from contextlib import asynccontextmanager
from pathlib import Path

from kubebraid.controllers.node_delays import NodeDelays, Spread
from kubebraid.kube.durations import SECOND
from kubebraid.kube.nodes import DELAY_ANNOTATION, HOSTNAME_LABEL
from kubebraid.testing import FakeFleet
from tests.runtime.support import PATIENCE

MANUAL = (Path(__file__).parents[2] / "docs/node-delays.md").read_text()
SPREAD = Spread(5 * SECOND, 30 * SECOND)


def node(name, hostname=None, delay=None):
    annotations = {} if delay is None else {DELAY_ANNOTATION: delay}
    labels = {HOSTNAME_LABEL: hostname or name}
    return {"metadata": {"name": name, "labels": labels, "annotations": annotations}}


async def join(client, *names, **details):
    for name in names:
        await client.create("nodes", node(name, **details))


async def edit(client, name, **metadata):
    await client.patch("nodes", client.ref("", name), {"metadata": metadata})


async def set_delay(client, name, text):
    await edit(client, name, annotations={DELAY_ANNOTATION: text})


async def delays(client):
    return {each.name: each.annotations.get(DELAY_ANNOTATION) for each in await client.list("nodes")}


async def reaches(client, **expected):
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while (found := await delays(client)) != expected:
        assert asyncio.get_running_loop().time() < deadline, found
        await asyncio.sleep(0.05)


def list_slowly(server, first):
    """A list of Nodes gives that one, and the others 50 s later."""
    request = server.request

    async def in_two_pages(method, path, *, params=None, **options):
        if method != "GET" or path != "/api/v1/nodes":
            return await request(method, path, params=params, **options)
        begins = "continue" not in params
        await asyncio.sleep(0 if begins else 50)
        selector = {"fieldSelector": f"metadata.name{'' if begins else '!'}={first}"}
        reply = await request(method, path, params=params | selector, **options)
        more = b'"metadata":{"continue":"more",' if begins else b'"metadata":{'
        return type(reply)(200, {}, reply.body.replace(b'"metadata":{', more, 1))

    server.request = in_two_pages


@asynccontextmanager
async def controlled(fleet, spread=SPREAD):
    controller = NodeDelays(fleet, spread)
    running = asyncio.create_task(controller.run())
    try:
        yield running
    finally:
        controller.stop()
        await running


class _Skipping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return super().select(0)


class _VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    def __init__(self):
        self._skipping = _Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.now


def simulated(*clusters):
    """Run a test on a fake `fleet` and a virtual clock, and so with the real time constants."""

    def decorate(scenario):
        async def main(arguments):
            async with FakeFleet(*clusters) as fleet:
                await scenario(fleet, **arguments)

        @functools.wraps(scenario)
        def test(**arguments):
            with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
                runner.run(main(arguments))

        test.__signature__ = inspect.Signature([*inspect.signature(scenario).parameters.values()][1:])
        return test

    return decorate

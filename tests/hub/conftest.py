import json
from contextlib import ExitStack

import pytest

from tests.hubs import Hub
from tests.relay import Relay, write_members

# Time passes faster for these hubs.
BRISK = {
    "hub.member.HEARTBEAT_SECONDS": 0.3,
    "hub.member.RETRY_SECONDS": (0.1, 0.3),
    "hub.mirror.STALE_SECONDS": 1,
    "hub.audit.SETTLE_SECONDS": 1,
    "hub.hub.POLL_SECONDS": 0.1,
    "client.listwatch.RETRY_SECONDS": (0.1, 0.5),
}


class Scene:
    """A test's hub, its files, and the relays in front of its members."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.members = folder / "members"
        self._stack = stack

    def relay(self, cluster):
        return self._stack.enter_context(Relay(cluster))

    def configure(self, **config):
        (self.folder / "config.new").write_text(json.dumps(config))
        return (self.folder / "config.new").replace(self.folder / "config.json")

    def use(self, *contexts):
        return write_members(self.members, *contexts)

    def hub(self, *contexts, arguments=(), tuning=None, popen=None, **config):
        arguments = ["--config", self.configure(**{"resources": ["configmaps"], **config}), *arguments]
        hub = Hub(
            self.folder / "hub", self.use(*contexts), *arguments, tuning=BRISK | (tuning or {}), **popen or {}
        )
        return self._stack.enter_context(hub)


@pytest.fixture
def scene(tmp_path):
    with ExitStack() as stack:
        yield Scene(tmp_path, stack)

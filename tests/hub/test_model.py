"""Random writes, member outages and hub kills. Every watcher must end up with the members' state."""

import http.client
import random
import signal
import threading
import time

import pytest

from kubebraid.kube.status import AlreadyExists, NotFound
from tests.hubs import eventually
from tests.objects import add_map, maps, relabel
from tests.relay import context

CLUSTER = "kubebraid.io/cluster"
SELECTORS = {
    "": lambda cluster, labels: True,
    "app=a": lambda cluster, labels: labels.get("app") == "a",
    "app in (a,b),step": lambda cluster, labels: labels.get("app") in ("a", "b") and "step" in labels,
    f"app!=a,{CLUSTER}!=dev": lambda cluster, labels: labels.get("app") != "a" and cluster != "dev",
}


class Replayer(threading.Thread):
    """Lists once, in pages, and then only ever resumes. Each event must fit the state before it."""

    def __init__(self, hub, path, selector):
        super().__init__(daemon=True)
        self.hub, self.path, self.selector = hub, path, selector
        self.state, self.events, self.faults, self.done = {}, 0, [], False
        page = {"metadata": {"continue": ""}}
        while "continue" in page["metadata"]:
            page = hub.get(
                path, labelSelector=selector, limit=2, **{"continue": page["metadata"]["continue"]}
            )
            self.state |= {item["metadata"]["name"]: item["metadata"] for item in page["items"]}
        self.revision = int(page["metadata"]["resourceVersion"])
        self.start()

    def run(self):
        options = {"labelSelector": self.selector, "allowWatchBookmarks": "true", "timeoutSeconds": 1}
        while not self.done:
            try:
                with self.hub.watch(self.path, resourceVersion=self.revision, **options) as watch:
                    for event in watch:
                        self.apply(event["type"], event["object"]["metadata"])
            except (OSError, http.client.HTTPException, ValueError):  # the hub was killed, perhaps mid-line
                time.sleep(0.05)
            except AssertionError as fault:
                self.faults.append(fault)
                return

    def apply(self, kind, metadata):
        assert kind != "ERROR"
        revision = int(metadata["resourceVersion"])
        assert revision > self.revision or (kind == "BOOKMARK" and revision == self.revision)
        self.revision = revision
        if kind != "BOOKMARK":
            self.events += 1
            old = self.state.pop(metadata["name"], None)
            assert (old is None) == (kind == "ADDED"), (kind, metadata)
            if old:
                assert old["uid"] == metadata["uid"]
                steps = [int(each["labels"].get("step", -1)) for each in (old, metadata)]
                assert steps[0] < steps[1] or kind == "DELETED", "a change was repeated or reordered"
            if kind != "DELETED":
                self.state[metadata["name"]] = metadata


@pytest.mark.parametrize("seed", [1, 2])
def test_every_watcher_ends_with_the_members_state(scene, clusters, namespace, seed):
    chance, path = random.Random(seed), maps(namespace)
    # A member that moves to its other address is listed again, where after a mere outage it is resumed.
    relays = {cluster: [scene.relay(cluster), scene.relay(cluster)] for cluster in clusters}

    def members():
        return [context(cluster, url=pair[0].url) for cluster, pair in relays.items()]

    hub = scene.hub(*members(), tuning={"hub.feed.MAX_QUEUED_BYTES": 1000}).wait_synced()
    replayers = []
    for step in range(400):
        cluster, name = chance.choice(clusters), f"m{chance.randrange(6)}"
        if step % 50 == 0:
            replayers.append(Replayer(hub, path, [*SELECTORS][step // 50 % len(SELECTORS)]))
        try:
            match chance.choices(
                ["add", "change", "delete", "down", "up", "move", "kill"], [25, 45, 12, 3, 10, 2, 1.5]
            )[0]:
                case "add":
                    add_map(cluster, namespace, name, app=chance.choice("abc"))
                case "change":
                    relabel(cluster, f"{path}/{name}", app=chance.choice("abc"), step=str(step))
                case "delete":
                    cluster.request("DELETE", f"{path}/{name}")
                case "down":
                    relays[cluster][0].down()
                case "up":
                    relays[cluster][0].up()
                case "move":
                    relays[cluster].reverse()
                    scene.use(*members())
                case "kill":
                    hub.stop(signal.SIGKILL)
                    hub.start()
        except (AlreadyExists, NotFound):
            pass
        time.sleep(chance.random() / 50)
    for pair in relays.values():
        pair[0].up()

    truth = [(c.name, item["metadata"]) for c in clusters for item in c.request("GET", path)["items"]]

    def agrees(replayer):
        wanted = SELECTORS[replayer.selector]
        expected = {f"{m['name']}@{c}": (m["uid"], m["labels"]) for c, m in truth if wanted(c, m["labels"])}
        return replayer.faults or expected == {
            n: (m["uid"], m["labels"]) for n, m in dict(replayer.state).items()
        }

    try:
        eventually(lambda: all(map(agrees, replayers)))
    finally:
        for replayer in replayers:
            replayer.done = True
    assert [fault for replayer in replayers for fault in replayer.faults] == []
    assert replayers[0].events > 80
    assert hub.log.count("Serving at") > 1

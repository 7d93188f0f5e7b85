"""A hub run as users run it, in a process of its own, and a plain HTTP client for it or for a member."""

import json
import os
import signal
import ssl
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from kubebraid.client import kubeconfig
from kubebraid.testing import find_binary

PATIENCE = 60
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
MEMBERS = "/apis/kubebraid.io/v1alpha1/members"


def eventually(check, seconds=PATIENCE):
    """The first true result of `check`, which may fail an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result or result is None, "the condition never held"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def kubebraid(*arguments, **options):
    command = [sys.executable, "-m", "kubebraid", *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "timeout": PATIENCE * 2} | options
    return subprocess.run(command, capture_output=True, text=True, **options)


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any

    @property
    def warnings(self):
        return " ".join(self.headers.get_all("Warning", ()))


class Watch:
    """An open watch. Iterating gives its events until the server ends it."""

    def __init__(self, connection):
        self._connection = connection
        self.response = connection.getresponse()
        assert self.response.status == 200, self.response.read()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.response.close()
        self._connection.close()

    def __iter__(self):
        return map(json.loads, self.response)

    def take(self, count):
        return [json.loads(self.response.readline()) for _ in range(count)]


class Server:
    """Anything with a `url`, a `token` and an `ssl_context`, such as a hub or a test cluster."""

    def __init__(self, target):
        self._target = target

    def _send(self, method, path, params, headers):
        target, url = self._target, urlsplit(self._target.url)
        connection = HTTPSConnection(url.hostname, url.port, timeout=PATIENCE, context=target.ssl_context)
        query = f"?{urlencode(params)}" if params else ""
        connection.request(
            method, path + query, headers={"Authorization": f"Bearer {target.token}", **headers}
        )
        return connection

    def ask(self, path, accept="application/json", *, method="GET", headers=None, **params):
        with closing(self._send(method, path, params, {"Accept": accept, **(headers or {})})) as connection:
            response = connection.getresponse()
            body = response.read()
        is_json = response.headers.get_content_type() == "application/json" and body.startswith(b"{")
        return Answer(response.status, json.loads(body) if is_json else body, response.headers)

    def get(self, path, accept="application/json", **params):
        answer = self.ask(path, accept, **params)
        assert answer.status == 200, answer.body
        return answer.body

    def names(self, path, **params):
        """`namespace/name` of each item."""
        return [identity(item) for item in self.get(path, **params)["items"]]

    def watch(self, path, accept="application/json", **params):
        return Watch(self._send("GET", path, {"watch": "true", **params}, {"Accept": accept}))


def identity(item):
    return "/".join(filter(None, (item["metadata"].get("namespace"), item["metadata"]["name"])))


def summary(events):
    return [(event["type"], identity(event["object"])) for event in events]


class Hub(Server):
    """`kubebraid serve` on the clusters of the kubeconfig `members`, with its data in `folder`.

    Entering starts it and waits until it serves. `tuning` replaces time constants that a test cannot wait
    for, as in `{"hub.mirror.STALE_SECONDS": 1}`.
    """

    def __init__(self, folder, members, *arguments, tuning=None, **popen):
        super().__init__(self)
        self.folder = Path(folder)
        self.kubeconfig = self.folder / "kubeconfig"
        self.arguments = ["--kubeconfig", members, *arguments]
        self._log = self.folder.with_suffix(".log")
        self._tuning = tuning or {}
        self._popen = popen
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop(signal.SIGKILL)
        print(self.log)
        assert "Traceback" not in self.log

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        script = "import importlib\n"
        for name, value in self._tuning.items():
            module, _, constant = f"kubebraid.{name}".rpartition(".")
            script += f"m = importlib.import_module({module!r}); m.{constant}; m.{constant} = {value!r}\n"
        script += "import kubebraid.__main__"
        listen = () if self.kubeconfig.exists() else ("--listen", "127.0.0.1:0")
        arguments = ["serve", "--data-dir", self.folder, *listen, *self.arguments]
        with self._log.open("a") as log:
            started = self.log.count("Serving at")
            self.process = subprocess.Popen(
                [sys.executable, "-c", script, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._popen,
            )
        try:
            eventually(lambda: self.process.poll() is not None or self.log.count("Serving at") > started)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        context = kubeconfig.load([self.kubeconfig]).contexts[0]
        self.url, self.token = context.server, context.user.token
        self.ssl_context = ssl.create_default_context(cadata=context.ca_data.decode())
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def members(self):
        return {member["metadata"]["name"]: member for member in self.get(MEMBERS)["items"]}

    def condition(self, member, kind):
        members = self.members()
        assert member in members
        return next(c for c in members[member]["status"]["conditions"] if c["type"] == kind)

    def wait_synced(self, *names):
        """Until the members named, or all, are ready and synced."""

        def check():
            for name in names or self.members():
                for kind in "Ready", "Synced":
                    assert (condition := self.condition(name, kind))["status"] == "True", (name, condition)

        eventually(check)
        return self

    def kubectl_command(self, *arguments):
        files = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}.cache"
        return [os.fspath(find_binary("kubectl")), *files, *arguments]

    def kubectl(self, *arguments):
        return subprocess.run(
            self.kubectl_command(*arguments), capture_output=True, text=True, timeout=PATIENCE
        )

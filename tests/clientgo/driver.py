"""Runs the client-go program beside this file, and collects what it reports."""

import json
import subprocess
import threading

INFORMERS = ("typed", "dynamic", "metadata")
# Seconds. client-go backs off for up to a minute between attempts to reconnect.
TIMEOUT = 90


class Informers:
    """A context manager for three stock pod informers. Its methods block, so async tests use `to_thread`."""

    def __init__(self, program, kubeconfig, *, context="", namespace="", selector="", streaming=True):
        flags = {
            "kubeconfig": kubeconfig,
            "context": context,
            "namespace": namespace,
            "selector": selector,
            "streaming": streaming,
        }
        self._command = [program, *(f"--{name}={value}" for name, value in flags.items())]
        self._lines = []
        self._ended = False
        self._changed = threading.Condition()

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *exception):
        with self._process:
            self._process.kill()
            self._reader.join()

    def events(self, informer):
        """So far, each with type, namespace, name, uid, resourceVersion, and `inferred` for a tombstone."""
        return self._reported("event", informer)

    def requests(self, informer):
        """So far, each with path, query (a dict of strings) and status (0 if nobody answered)."""
        return self._reported("request", informer)

    def lists(self, informer):
        """How each answered request for the whole state asked for it: "list" (first pages) or "stream"."""
        queries = [request["query"] for request in self.requests(informer) if request["status"] == 200]
        return [
            "stream" if "sendInitialEvents" in query else "list"
            for query in queries
            if "sendInitialEvents" in query or not query.keys() & {"watch", "continue"}
        ]

    def keys(self):
        """For each informer, the set of `namespace/name` now in its store."""
        before = len(self._reported("store", INFORMERS[0]))
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        self.wait_for(lambda informer: len(self._reported("store", informer)) > before)
        return {informer: set(self._reported("store", informer)[-1]["keys"]) for informer in INFORMERS}

    def wait_synced(self):
        self.wait_for(lambda informer: self._reported("synced", informer))

    def wait_event(self, **fields):
        """Until every informer has had an event with these fields."""
        self.wait_for(lambda informer: any(fields.items() <= e.items() for e in self.events(informer)))

    def wait_for(self, condition):
        """Until `condition(informer)` holds for every informer. It must not call `keys()`."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or all(map(condition, INFORMERS)), TIMEOUT)
            if behind := [informer for informer in INFORMERS if not condition(informer)]:
                why = "the program ended" if self._ended else f"{TIMEOUT} s passed"
                latest = "\n".join(map(json.dumps, self._lines[-20:]))
                raise AssertionError(f"{why} while waiting for {behind}. The last reports:\n{latest}")

    def _reported(self, kind, informer):
        with self._changed:
            return [line for line in self._lines if (line["kind"], line["informer"]) == (kind, informer)]

    def _read(self):
        for line in self._process.stdout:
            with self._changed:
                self._lines.append(json.loads(line))
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

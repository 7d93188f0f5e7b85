"""`kubebraid status`."""

import argparse
import asyncio
import sys
import time
from typing import Any

import msgspec

from kubebraid.cli.connect import NoHub, with_hub
from kubebraid.client.api import Api
from kubebraid.client.errors import one_line
from kubebraid.kube.fleet import MEMBERS

POLL_SECONDS = 0.2


def run(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + (options.timeout if options.wait else 0)

    async def status(api: Api) -> int:
        while True:
            reply = await api.request("GET", MEMBERS.path())
            members, warning = msgspec.json.decode(reply.body)["items"], reply.headers.get("Warning")
            healthy = not warning and all(
                c["status"] == "True" for m in members for c in m["status"]["conditions"]
            )
            if healthy or time.monotonic() > deadline:
                _show(members)
                if warning:
                    print("Warning:", one_line(warning.partition('"')[2][:-1]), file=sys.stderr)
                return 0 if healthy else 1
            await asyncio.sleep(POLL_SECONDS)

    while True:
        try:
            return with_hub(options, status)
        except NoHub:  # it may have been started a moment ago
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def _show(members: list[dict[str, Any]]) -> None:
    rows = [("NAME", "READY", "SYNCED", "VERSION", "CONTEXT")]
    problems = []
    for member in members:
        name, status = member["metadata"]["name"], member["status"]
        ready, resources = status["conditions"][0], status.get("resources")
        synced = f"{sum(r['state'] == 'Synced' for r in resources)}/{len(resources)}" if resources else "-"
        state = "yes" if ready["status"] == "True" else ready["reason"].lower()
        version, context = status.get("kubernetesVersion", "-"), member["spec"]["context"]
        rows.append((name, state, synced, one_line(version), one_line(context)))
        if ready["message"]:
            problems.append(f"{name}: {ready['message']}")
        else:
            problems += [f"{name}: {r['name']}: {r['message']}" for r in resources or () if "message" in r]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("   ".join(map(str.ljust, row, widths)).rstrip())
    if problems:
        print("", *map(one_line, problems), sep="\n")

"""`kubebraid forget`."""

import argparse

from kubebraid.cli.connect import with_hub
from kubebraid.client.api import Api
from kubebraid.kube.fleet import MEMBERS

# Removing a large cluster writes an event for each of its objects.
TIMEOUT = 600.0


def run(options: argparse.Namespace) -> int:
    async def forget(api: Api) -> int:
        await api.request("POST", MEMBERS.path(name=options.name, subresource="forget"), timeout=TIMEOUT)
        print(f"forgot {options.name}")
        return 0

    return with_hub(options, forget)

"""What a running hub shows on its terminal."""

import asyncio
import logging
import sys
import time

from kubebraid.cli import CommandError
from kubebraid.client.errors import one_line
from kubebraid.client.kubeconfig import Context
from kubebraid.hub.config import DEFAULT_RESOURCES
from kubebraid.hub.hub import Hub
from kubebraid.hub.member import Member
from kubebraid.kube.fleet import MEMBERS

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.1
_NAMED = 20


def confirm(groups: list[list[Context]]) -> None:
    """A kubeconfig often holds clusters, and logins, that its owner would not want touched."""
    print(f"kubebraid will connect to {len(groups)} cluster{'s' * (len(groups) != 1)}, and only read:\n")
    width = max(len(one_line(group[0].name)) for group in groups)
    for context, *_ in groups:
        note = context.problem or (context.login_command and f"runs {context.login_command}")
        print(f"  {one_line(context.name):{width}}  {one_line(context.server)}{f'  ({note})' * bool(note)}")
    try:
        answer = input("\nGo ahead? [y/N] ")
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        raise CommandError("nothing was contacted; choose clusters with --context GLOB")


def _busy(member: Member) -> bool:
    return member.connecting or (not member.problem and any(m.syncing for m in member.mirrors.values()))


async def show_first_sync(hub: Hub) -> None:
    """Follow the first sync, with a progress bar on a terminal, and sum it up."""
    began, bar = time.monotonic(), None
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
        task = bar.add_task("", total=None)
        bar.start()
    try:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await hub.discovered(hub.members)
            members = list(hub.members.values())
            if not any(map(_busy, members)):
                break
            if bar:
                mirrors = [mirror for member in members for mirror in member.mirrors.values()]
                objects = sum(follower.listed for mirror in mirrors for follower in mirror.followers.values())
                text = f"{sum(not _busy(m) for m in members)} of {len(members)} clusters, {objects:,} objects"
                done = sum(not mirror.syncing for mirror in mirrors)
                bar.update(task, description=text, completed=done, total=len(mirrors) or None, refresh=True)
    finally:
        if bar:
            bar.stop()
    whole = sum(not m.problem and not any(each.error for each in m.mirrors.values()) for m in members)
    hint = "" if whole == len(members) else "; `kubebraid status` says what is wrong with the rest"
    log.info("%d of %d clusters synced in %.1f s%s", whole, len(members), time.monotonic() - began, hint)
    names = sorted({each.name for each in hub.catalog.resources()} - {MEMBERS.name})
    log.info(
        "mirroring %s; --resource changes that",
        ", ".join(names) if len(names) <= _NAMED else f"{len(names)} resources",
    )
    if known := {resource for member in members for resource in member.resources if resource.watchable}:
        for spelling in hub.policy.spellings:
            if spelling not in DEFAULT_RESOURCES and not any(r.answers_to(spelling) for r in known):
                log.warning("no cluster has a resource %r; it is mirrored if one appears", spelling)

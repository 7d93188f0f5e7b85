"""The member's own API server, which holds one cluster's objects however many aliases it has."""

from contextlib import nullcontext

from bench.member import Member
from bench.report import APISERVER
from bench.subjects import Ability, Launch, Subject


def launch(member: Member) -> Launch:
    can = Ability.QUERY | Ability.WATCH

    def subject() -> Subject:
        return Subject(
            column=APISERVER,
            can=can,
            endpoint=member.endpoint,
            pid=member.pid,
            cluster_prefixes=[""],
            # From its watch cache: its fastest way, and the consistency that the others give.
            cached_read="resourceVersion=0",
        )

    return Launch(APISERVER, can, lambda: nullcontext(subject()))

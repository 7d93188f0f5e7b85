"""The query parameters of lists and watches, checked as an API server checks them."""

import base64
import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from kubebraid.kube.status import BadRequest, Invalid

EXACT, NOT_OLDER_THAN = "Exact", "NotOlderThan"


class Continuation(msgspec.Struct, forbid_unknown_fields=True):
    """Where the next page of a list begins."""

    revision: int
    key: str

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


class ListOptions(NamedTuple):
    watch: bool
    revision: int  # 0 for "the latest", which is all that "any" and "most recent" can mean at a hub
    exact: bool
    limit: int
    continuation: Continuation | None
    bookmarks: bool
    initial_events: bool
    initial_bookmark: bool
    timeout: int


def parse_options(query: Mapping[str, str], watch: bool) -> ListOptions:
    watch = watch or _flag(query, "watch")
    version, match = query.get("resourceVersion", ""), query.get("resourceVersionMatch", "")
    token, limit = query.get("continue", ""), max(_integer(query, "limit"), 0)
    initial = _flag(query, "sendInitialEvents") if "sendInitialEvents" in query else None
    timeout, bookmarks = max(_integer(query, "timeoutSeconds"), 0), _flag(query, "allowWatchBookmarks")

    if watch:
        _forbid(
            initial is not None and match != NOT_OLDER_THAN, f"sendInitialEvents requires {NOT_OLDER_THAN}"
        )
        _forbid(match and initial is None, "it is forbidden for watch unless sendInitialEvents is provided")
    else:
        _forbid(initial is not None, "it is forbidden for list", "sendInitialEvents")
        _forbid(match and not version, "it is forbidden unless resourceVersion is provided")
        _forbid(
            match not in ("", EXACT, NOT_OLDER_THAN), f"the supported values are {EXACT}, {NOT_OLDER_THAN}"
        )
        _forbid(match == EXACT and version == "0", f'{EXACT} is forbidden for resourceVersion "0"')
    _forbid(match and token, "it is forbidden when continue is provided")

    revision = parse_revision(version)
    if token and revision and not watch:
        raise BadRequest("specifying resource version is not allowed when using continue")
    return ListOptions(
        watch,
        revision,
        exact=not watch and bool(revision) and (match == EXACT or (not match and limit > 0)),
        limit=limit,
        continuation=_continuation(token) if token and not watch else None,
        bookmarks=bookmarks,
        initial_events=not revision if initial is None else initial,
        initial_bookmark=bookmarks and (not revision if initial is None else initial),
        timeout=timeout,
    )


def parse_revision(text: str) -> int:
    if not re.fullmatch(r"[0-9]{0,20}", text):
        raise BadRequest(f"invalid resource version: {text!r} is not one that this server gave out")
    return int(text or 0)


def _continuation(token: str) -> Continuation:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token + "=="), type=Continuation)
    except ValueError:
        raise BadRequest("invalid continue token: it is not one that this server gave out") from None


def _flag(query: Mapping[str, str], name: str) -> bool:
    return query.get(name, "0").lower() not in ("0", "false")


def _integer(query: Mapping[str, str], name: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,19}", text := query.get(name, "0")):
        raise BadRequest(f"{name} must be an integer, not {text!r}")
    return int(text)


def _forbid(condition: object, why: str, field: str = "resourceVersionMatch") -> None:
    if condition:
        cause = {"reason": "FieldValueForbidden", "message": f"Forbidden: {why}", "field": field}
        details = {"group": "meta.k8s.io", "kind": "ListOptions", "causes": [cause]}
        raise Invalid(f'ListOptions.meta.k8s.io "" is invalid: {field}: Forbidden: {why}', details)

"""Lengths of time as kubectl shows them."""

import re
from datetime import datetime

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_YEAR = 365 * _DAY

# Below each bound: the unit, and the finer one that follows it unless it would be zero.
_PRECISIONS = (
    (2 * _MINUTE, 1, "s", 1, ""),
    (10 * _MINUTE, _MINUTE, "m", 1, "s"),
    (3 * _HOUR, _MINUTE, "m", _MINUTE, ""),
    (8 * _HOUR, _HOUR, "h", _MINUTE, "m"),
    (2 * _DAY, _HOUR, "h", _HOUR, ""),
    (8 * _DAY, _DAY, "d", _HOUR, "h"),
    (2 * _YEAR, _DAY, "d", _DAY, ""),
    (8 * _YEAR, _YEAR, "y", _DAY, "d"),
)

# Go's durations are 64-bit counts of nanoseconds, and a difference of times stops there.
_LONGEST = 292 * _YEAR

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:\d\d)")
_UNSET_TIMES = ("", "null", "0001-01-01T00:00:00Z")


def human_duration(seconds: float) -> str:
    """`45s`, `5m30s`, `3d2h`. Less than two seconds below zero passes for a difference between clocks."""
    whole = int(seconds)
    if whole < 0:
        return "0s" if whole == -1 else "<invalid>"
    for bound, unit, symbol, finer_unit, finer_symbol in _PRECISIONS:
        if whole < bound:
            rest = whole % unit // finer_unit
            return f"{whole // unit}{symbol}{rest}{finer_symbol}" if rest else f"{whole // unit}{symbol}"
    return f"{min(whole, _LONGEST) // _YEAR}y"


def epoch_seconds(timestamp: str) -> float:
    """Reads an RFC 3339 time, or raises ValueError."""
    if not _RFC_3339.fullmatch(timestamp):
        raise ValueError(f"{timestamp!r} is not a time such as 2026-01-31T12:00:00Z")
    return datetime.fromisoformat(timestamp).timestamp()


def age(timestamp: str | None, now: float) -> str:
    """The time from an RFC 3339 timestamp to `now`: `<unknown>` if unset, `<invalid>` if malformed."""
    if timestamp is None or timestamp in _UNSET_TIMES:
        return "<unknown>"
    try:
        return human_duration(now - epoch_seconds(timestamp))
    except ValueError:
        return "<invalid>"

"""Lengths of time as kubectl shows them, and as Go writes and reads them."""

import math
import re
import reprlib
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

# Go's durations count nanoseconds, of which a second has this many.
SECOND = 10**9
_UNITS = {
    "ns": 1, "us": 10**3, "\N{MICRO SIGN}s": 10**3, "\N{GREEK SMALL LETTER MU}s": 10**3, "ms": 10**6,
    "s": SECOND, "m": _MINUTE * SECOND, "h": _HOUR * SECOND, "d": _DAY * SECOND,
}  # fmt: skip
_TERM = re.compile(r"(?=\.?[0-9])0*+([0-9]{0,19}+)(?:\.([0-9]*+))?+([^0-9.]++)")
_INT64 = 1 << 63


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


def format_duration(nanoseconds: int) -> str:
    """What Go's `Duration.String` gives: `0s`, `750ms`, `5.806451612s`, `1h0m0s`."""
    sign, size = "-" * (nanoseconds < 0), abs(nanoseconds)
    if 0 < size < SECOND:
        unit = next(unit for unit in ("ms", "\N{MICRO SIGN}s", "ns") if size >= _UNITS[unit])
        return sign + _decimal(size, unit)
    minutes, rest = divmod(size, _UNITS["m"])
    hours = minutes // 60
    return sign + f"{hours}h" * bool(hours) + f"{minutes % 60}m" * bool(minutes) + _decimal(rest, "s")


def _decimal(nanoseconds: int, unit: str) -> str:
    whole, rest = divmod(nanoseconds, _UNITS[unit])
    return f"{whole}.{rest * SECOND // _UNITS[unit]:09}".rstrip("0").rstrip(".") + unit


def parse_duration(text: str, *, days: bool = False) -> int:
    """The nanoseconds that Go's `time.ParseDuration` reads, or ValueError. Go has no `d`: `days` adds it."""
    sign = text[:1] if text[:1] in ("+", "-") else ""
    if text[len(sign) :] == "0":
        return 0
    total, position = 0, len(sign)
    while (term := _TERM.match(text, position)) and term[3] in _UNITS and (days or term[3] != "d"):
        unit, position = _UNITS[term[3]], term.end()
        total += int(term[1] or 0) * unit + _fraction(term[2] or "", unit)
    if position == len(sign) or position < len(text):
        raise ValueError(f"{reprlib.repr(text)} is not a duration such as 90s or {'7d' if days else '1h30m'}")
    total = -total if sign == "-" else total
    if not -_INT64 <= total < _INT64:
        raise ValueError(f"{reprlib.repr(text)} is longer than the 292 years that a duration can hold")
    return total


def _fraction(digits: str, unit: int) -> int:
    """Go keeps the digits that fit 63 bits and scales them in floating point, which can cost a nanosecond."""
    zeros = len(digits) - len(digits.lstrip("0"))
    kept = digits[zeros : zeros + 19]
    if int(kept or 0) > _INT64:
        kept = kept[:-1]
    return int(int(kept or 0) * (unit / math.prod([10.0] * (zeros + len(kept)))))

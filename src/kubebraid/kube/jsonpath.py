"""Kubernetes' dialect of JSONPath, as API servers evaluate it for the printer columns of a CRD."""

import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

# Unions and descents multiply matches, so a short path could otherwise keep a process busy for ever.
MAX_MATCHES = 100_000

_NAME = r"(?:\\.|[^ \t\r\n.,\[\]$@{}\\])*"
_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_TOKEN = re.compile(
    rf"""
      (?P<filler>[ @$])
    | \[\?\((?P<filter>(?:{_QUOTED}|[^)"'\n])*)\)\]
    | \[(?P<subscript>[^\]\n]*)\]
    | \.\.(?P<descent>(?:(?=\w){_NAME})?)
    | \.(?P<member>{_NAME})
    | (?P<string>{_QUOTED})
    | (?P<number>[-+\d][\d.]*)
    | (?P<word>\w{_NAME})
    """,
    re.VERBOSE,
)
_COMPARISON = re.compile(r"([^!<>=]+)([!<>=]+)(.+)")
_INDEX = r"(-?\d{1,18})?"
_SLICE = re.compile(rf"{_INDEX}(?:(:){_INDEX}(?::{_INDEX})?)?")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_GO_JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}

_Step = Callable[[list[Any]], list[Any]]


class JSONPathError(ValueError):
    """A path is malformed, or does not fit the value that it is applied to."""


class JSONPath:
    """A parsed path such as `.status.conditions[?(@.type=="Ready")].status`, without braces."""

    def __init__(self, text: str) -> None:
        self._steps = _parse(text)
        self.prefix: list[str] = []  # the keys that lead to everything the path can read
        for step in self._steps:
            if not isinstance(step, _Member):
                break
            self.prefix.append(step.key)

    def find(self, value: Any) -> list[Any]:
        """Every match. A missing key matches nothing; a missing index or a clash of types is an error."""
        return _run(self._steps, [value])


def as_text(value: Any) -> str:
    """A JSON value as Go prints it: scalars bare, lists and objects as compact JSON."""
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() if -(2**63) <= value < 2**63:
            return str(value)
        case int() | float():
            number = Decimal(repr(value)).normalize()
            if -4 <= number.adjusted() < 6:
                return f"{number:f}"
            return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03}"
    return msgspec.json.encode(value, order="sorted").decode().translate(_GO_JSON_ESCAPES)


def _run(steps: list[_Step], values: list[Any]) -> list[Any]:
    for step in steps:
        values = step(values)
    return values


def _bounded(values: Iterator[Any]) -> list[Any]:
    found = list(islice(values, MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise JSONPathError(f"more than {MAX_MATCHES} values match")
    return found


def _parse(text: str) -> list[_Step]:
    steps: list[_Step] = []
    position = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)) or not token.lastgroup:
            raise JSONPathError(f"unexpected {text[position]!r} in {text!r}")
        position, content = token.end(), token[token.lastgroup]
        match token.lastgroup:
            case "member":
                steps.append(_member(content))
            case "descent":
                if steps and steps[-1] is _descend:
                    raise JSONPathError(f"one descent follows another in {text!r}")
                steps += [_descend, _member(content)] if content else [_descend]
            case "subscript":
                steps += _subscript(content)
            case "filter":
                steps.append(_filter(content))
            case "word" if content not in ("true", "false"):
                steps.append(_failure(f"{content!r} means nothing here"))
            case "string" | "number" | "word":
                steps.append(_constant(content))
    return steps


class _Member:
    def __init__(self, key: str) -> None:
        self.key = key

    def __call__(self, values: list[Any]) -> list[Any]:
        key = self.key
        return [value[key] for value in values if isinstance(value, dict) and key in value]


def _member(name: str) -> _Step:
    if name == "*":
        return lambda values: _bounded(child for value in values for child in _children(value))
    return _Member(name.replace("\\", ""))


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _descend(values: list[Any]) -> list[Any]:
    def containers() -> Iterator[Any]:
        stack = values[::-1]
        while stack:
            value = stack.pop()
            if children := _children(value):
                yield value
                stack += reversed(children)

    return _bounded(containers())


def _failure(message: str) -> _Step:
    """Kubernetes finds some mistakes only on evaluation, which costs a cell and not the column."""

    def fail(values: list[Any]) -> list[Any]:
        raise JSONPathError(message)

    return fail


def _constant(literal: str) -> _Step:
    constant: str | bool | int | float
    try:
        if literal[0] in "\"'":
            constant = literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
            constant.encode()  # refuses an escaped half of a surrogate pair, which no answer could carry
        elif literal in ("true", "false"):
            constant = literal == "true"
        else:
            constant = float(literal) if "." in literal else int(literal)
    except ValueError:
        raise JSONPathError(f"{literal} is neither a string nor a number") from None
    return lambda values: [constant] * len(values)


def _subscript(text: str) -> list[_Step]:
    if "," in text:
        branches = [_subscript(part.strip(" ")) for part in text.split(",")]
        return [lambda values: _bounded(found for branch in branches for found in _run(branch, values))]
    if key := re.fullmatch(r"'([^']*)'", text):
        return _parse(f".{key[1]}")  # so dots need escaping even between quotes
    if not (bounds := _SLICE.fullmatch(":" if text == "*" else text)):
        raise JSONPathError(f"[{text}] is neither an index, a slice nor a key in single quotes")
    start, colon, stop, stride = bounds.groups()
    first = int(start or 0)
    last = (int(stop) if stop else None) if colon else (first + 1 or None)
    return [lambda values: _bounded(_slices(values, first, last, int(stride or 1)))]


def _slices(values: list[Any], first: int, last: int | None, stride: int) -> Iterator[Any]:
    for value in values:
        if value is None:
            continue
        size = len(_as_list(value))
        start = first + size if first < 0 else first
        stop = size if last is None else last + size if last < 0 else last
        if start == stop:
            return  # Kubernetes gives up on the remaining lists too
        if not 0 <= start < stop <= size or stride < 1:
            raise JSONPathError(f"[{start}:{stop}:{stride}] does not fit a list of {size}")
        yield from value[start:stop:stride]


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise JSONPathError("only a list can be indexed or filtered")
    return value


def _filter(text: str) -> _Step:
    comparison = _COMPARISON.fullmatch(text)
    keep = _comparison(*comparison.groups()) if comparison else _existence(text)
    return lambda values: _bounded(item for value in values for item in _as_list(value) if keep(item))


def _existence(text: str) -> Callable[[Any], bool]:
    steps = _parse(text)

    def exists(item: Any) -> bool:
        try:
            return bool(_run(steps, [item]))
        except JSONPathError:
            return True  # Kubernetes takes the value that the path stumbled on for a match

    return exists


def _comparison(left_text: str, symbol: str, right_text: str) -> Callable[[Any], bool]:
    sides, compare = (_parse(left_text), _parse(right_text)), _OPERATORS.get(symbol)
    comparable = (str, int, float, bool) if symbol in ("==", "!=") else (str, int, float)

    def holds(item: Any) -> bool:
        operands = []
        for side in sides:
            if not (found := _run(side, [item])):
                return False
            if len(found) > 1:
                raise JSONPathError("a comparison takes one value on each side")
            operands += found
        left, right = operands
        if compare is None or type(left) is not type(right) or type(left) not in comparable:
            raise JSONPathError(f"cannot tell whether {left!r} {symbol} {right!r}")
        return compare(left, right)

    return holds

"""Label and field selectors: one parser for each syntax, one evaluator for both."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from kubebraid.kube.status import BadRequest

Operator = Literal["in", "notin", "exists", "absent", "<", ">"]

MAX_LABEL_LENGTH = 63
_MAX_PREFIX_LENGTH = 253

_LABEL_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_PREFIX = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_WORD = r"[^\s=!(),<>]"
_LABEL_REQUIREMENT = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)\s*+(?:
            (?P<operator>==|!=|[=<>])\s*+(?P<value>{_WORD}*+)
          | (?P<membership>in|notin)\s*+\((?P<values>[^()]*+)\)
        )?
    )\s*+(?P<end>,|\Z)""",
    re.VERBOSE | re.ASCII,
)
_FIELD_TERM = re.compile(r"(?:[^\\,]|\\.?)++", re.DOTALL)
_FIELD_REQUIREMENT = re.compile(r"([^=]*?)(!=|==|=)((?:[^\\,=]|\\[\\,=])*+)")
_OPERATORS: dict[str, Operator] = {
    "=": "in", "==": "in", "in": "in", "!=": "notin", "notin": "notin", "<": "<", ">": ">",
}  # fmt: skip
_SIGNS = {"in": "=", "notin": "!=", "exists": "", "<": "<", ">": ">"}


class Requirement(NamedTuple):
    """A condition on the value under one key. `a=b` is `a in (b)`, and `a!=b` is `a notin (b)`."""

    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether `value` meets the condition; None stands for an absent key."""
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        if value is None or (number := _int64(value)) is None:
            return False
        (bound,) = map(int, self.values)
        return number < bound if self.operator == "<" else number > bound


# Every requirement must hold, so the empty selector matches everything.
Selector = tuple[Requirement, ...]


def matches(selector: Selector, values: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110  (all() takes twice as long, and this runs for each object)
        if not requirement.accepts(values.get(requirement.key)):
            return False
    return True


def parse_labels(text: str) -> Selector:
    """Parse `app=web,tier in (a,b),!canary`. Raises BadRequest."""
    requirements: list[Requirement] = []
    position, more = 0, bool(text.strip(" \t\r\n"))
    while more:
        if not (found := _LABEL_REQUIREMENT.match(text, position)):
            raise BadRequest(
                f"invalid label selector: expected a requirement such as app=web, app in (a,b) or !app "
                f"at character {position + 1} of {text!r}"
            )
        requirements.append(_label_requirement(found))
        position, more = found.end(), bool(found["end"])
    return tuple(requirements)


def format_labels(selector: Selector) -> str:
    """The text that parses to `selector`. Selectors that differ only in order get the same text."""
    terms = set()
    for key, operator, values in selector:
        listed = ",".join(sorted(values))
        if operator in ("in", "notin"):
            terms.add(f"{key} {operator} ({listed})" if len(values) > 1 else key + _SIGNS[operator] + listed)
        else:
            terms.add(f"!{key}" if operator == "absent" else key + _SIGNS[operator] + listed)
    return ",".join(sorted(terms))


def parse_fields(text: str) -> Selector:
    """Parse `spec.nodeName=a,status.phase!=Failed`. Raises BadRequest."""
    requirements = []
    for term in _FIELD_TERM.findall(text):
        if not (found := _FIELD_REQUIREMENT.fullmatch(term)):
            raise BadRequest(
                f"invalid field selector: expected FIELD=VALUE or FIELD!=VALUE, "
                rf"with \ before any \ , or = in the value, but got {term!r}"
            )
        key, operator, value = found.groups()
        if key or value:
            unescaped = re.sub(r"\\(.)", r"\1", value)
            requirements.append(Requirement(key, _OPERATORS[operator], frozenset([unescaped])))
    return tuple(requirements)


def by_name(name: str) -> str:
    """The field selector for one name."""
    return "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", name)


def is_label_value(text: str) -> bool:
    return not text or (len(text) <= MAX_LABEL_LENGTH and _LABEL_NAME.fullmatch(text) is not None)


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    if slash and not (len(prefix) <= _MAX_PREFIX_LENGTH and _LABEL_PREFIX.fullmatch(prefix)):
        return False
    return bool(name) and is_label_value(name)


def _label_requirement(found: re.Match[str]) -> Requirement:
    key = found["absent"] or found["key"]
    if not is_label_key(key):
        raise BadRequest(f"invalid label selector: {key!r} is not a valid label key")
    if found["membership"]:
        values = [value.strip(" \t\r\n") for value in found["values"].split(",")]
    elif found["operator"]:
        values = [found["value"]]
    else:
        return Requirement(key, "absent" if found["absent"] else "exists")
    operator = _OPERATORS[found["membership"] or found["operator"]]
    for value in values:
        if not is_label_value(value):
            raise BadRequest(f"invalid label selector: {value!r} is not a valid label value")
        if operator in ("<", ">") and _int64(value) is None:
            raise BadRequest(f"invalid label selector: {operator} takes an integer, not {value!r}")
    return Requirement(key, operator, frozenset(values))


def _int64(text: str) -> int | None:
    return number if _INTEGER.fullmatch(text) and -(2**63) <= (number := int(text)) < 2**63 else None

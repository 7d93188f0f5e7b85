"""Reading the config file, with errors that name the line."""

import difflib
import re
from pathlib import Path
from typing import Any

import msgspec
import yaml

from kubebraid.client.errors import one_line
from kubebraid.hub.config import ClusterSettings, Config, Rule

MAX_BYTES = 1 << 20
_SHAPES: dict[str, type[msgspec.Struct]] = {"": Config, "resources": Rule, "clusters": ClusterSettings}
_HINTS = {
    "while scanning an alias": "a glob that starts with * needs quotes",
    "found character '\\t' that cannot start any token": "YAML is indented with spaces, not tabs",
}
_TAG = "tag:yaml.org,2002:"


class ConfigError(Exception):
    """The hub's configuration cannot be used. The message says where and why."""


class _Loader(yaml.SafeLoader):
    """Leaves every scalar as text, so that `no` and `1.10` can be namespaces and labels."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        return tag if kind is not yaml.ScalarNode or tag in (f"{_TAG}null", f"{_TAG}merge") else f"{_TAG}str"

    def construct_scalar(self, node: Any) -> str:
        """JSON spells some characters as two escapes, which PyYAML leaves apart."""
        return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value is not None}

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return node

    def scan_to_next_token(self) -> None:
        """JSON may be indented with tabs, which PyYAML refuses even inside braces."""
        super().scan_to_next_token()
        while self.flow_level and self.peek() == "\t":
            self.forward()
            super().scan_to_next_token()


def read_config(path: Path) -> Config:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
        loader = _Loader(path.read_bytes())
        if (root := loader.get_single_node()) is None:
            # Read as the defaults, a file that is being saved would lift every restriction for a moment.
            raise ConfigError(f"{path}: the file is empty; write {{}} to mean the defaults")
        document = loader.construct_document(root)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _HINTS.get(error.context or "") or _HINTS.get(error.problem or "") or error.problem
        raise ConfigError(one_line(f"{path}{line}: {problem}")) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise ConfigError(one_line(f"{path}: cannot be read: {error}")) from None
    try:
        return msgspec.convert(document, Config, strict=False)
    except msgspec.ValidationError as error:
        node, problem = _explain(root, str(error))
        raise ConfigError(one_line(f"{path}:{node.start_mark.line + 1}: {problem}")) from None


def _explain(root: yaml.Node, error: str) -> tuple[yaml.Node, str]:
    """The node that a msgspec error is about, and the error in the file's own terms."""
    problem, _, where = error.partition(" - at `$")
    steps = re.findall(r"\w+", where)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key = unknown[1]
        known = [field.encode_name for field in msgspec.structs.fields(_SHAPES[steps[0] if steps else ""])]
        spelled = {name.lower(): name for name in known}
        close = difflib.get_close_matches(re.sub("[-_]", "", key.lower()), spelled, n=1)
        hint = f"did you mean {spelled[close[0]]!r}?" if close else f"the keys here are {', '.join(known)}"
        return _find(root, [*steps, key]), f"unknown key {key!r}; {hint}"
    if own := re.match(r"(\w+): ", problem):
        return _find(root, [*steps, own[1]]), problem
    for theirs, ours in ("array", "list"), ("object", "mapping"), ("str", "text"), ("bool", "true or false"):
        problem = re.sub(rf"\b{theirs}\b", ours, problem, flags=re.IGNORECASE)
    keys = [step for step in steps if not step.isdigit()]
    return _find(root, steps), f"{keys[-1] if keys else 'the file'}: {problem[0].lower()}{problem[1:]}"


def _find(node: yaml.Node, steps: list[str]) -> yaml.Node:
    """The key or item that `steps` lead to, or the last that can be found on the way."""
    found = node
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and step.isdigit():
            found = node = node.value[int(step)]
        elif isinstance(node, yaml.MappingNode):
            found, node = next(
                (pair for pair in reversed(node.value) if pair[0].value == step), (found, found)
            )
    return found

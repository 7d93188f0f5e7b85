"""Finding, reading and merging kubeconfig files the way kubectl does. They are never written."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import yaml

from kubebraid.client.entries import (
    BrokenEntry,
    Cluster,
    Context,
    ContextEntry,
    User,
    convert,
    read_cluster,
    read_file,
    read_user,
)
from kubebraid.client.errors import KubeconfigError, one_line

__all__ = ["Context", "Kubeconfig", "default_paths", "fingerprint", "load"]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IN_CLUSTER = "in-cluster"
MAX_NESTING = 100
# Certificates and other files that a kubeconfig refers to are noticed within this time.
REREAD_SECONDS = 30.0

T = TypeVar("T")


@dataclass(frozen=True)
class Kubeconfig:
    """The merged files. A broken entry shows as the `problem` of the contexts that use it."""

    contexts: list[Context]
    current: str = ""
    # A file is missing or empty, as in the middle of a save: a context's absence then means nothing.
    incomplete: bool = False


def default_paths() -> list[Path]:
    listed = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
    return list(dict.fromkeys(listed)) or [Path.home() / ".kube" / "config"]


def fingerprint(files: Sequence[Path]) -> object:
    """A value that changes whenever `files` are worth reading again."""
    stamps: list[object] = [time.monotonic() // REREAD_SECONDS]
    for file in files:
        try:
            status = file.stat()
            stamps.append((status.st_ino, status.st_mtime_ns, status.st_size))
        except OSError:
            stamps.append(None)
    return stamps


def load(paths: Sequence[Path] = ()) -> Kubeconfig:
    """Merge `paths`, or else the default files, or else use the pod's service account.

    The first file to define a name or the current context wins. Only a default file may be missing.
    """
    documents = [(path, _parse(path, required=bool(paths))) for path in paths or default_paths()]
    if all(document is None for _, document in documents) and (pod := _in_cluster()):
        documents = [(SERVICE_ACCOUNT / "kubeconfig", pod)]

    clusters = _Section("cluster", read_cluster)
    users = _Section("user", read_user)
    references = _Section("context", lambda raw, _: convert(raw, ContextEntry))
    current = ""
    for path, document in documents:
        if document:
            for section in clusters, users, references:
                section.merge(path, document)
            current = current or str(document.get("current-context") or "")

    contexts = [_resolve(name, references, clusters, users) for name in references.entries]
    return Kubeconfig(contexts, current, not contexts or not all(document for _, document in documents))


class _Entry(NamedTuple):
    raw: object
    file: Path


class _Section(Generic[T]):
    """The clusters, users or contexts of all files. Each is read at most once, when first asked for."""

    def __init__(self, kind: str, read: Callable[[object, Path], T]) -> None:
        self.entries: dict[str, _Entry] = {}
        self._kind = kind
        self._read = read
        self._values: dict[str, T] = {}
        self._problems: dict[str, str] = {}

    def merge(self, file: Path, document: dict[str, Any]) -> None:
        for item in document.get(f"{self._kind}s") or ():
            name = "" if item.get("name") is None else str(item["name"])
            entry = _Entry(item.get(self._kind), file)
            first = self.entries.setdefault(name, entry)
            if first is not entry and first.file == file and first.raw != entry.raw:
                self._problems[name] = f"{self._kind} {name!r} is defined twice in {file}"

    def get(self, name: str) -> tuple[T | None, str]:
        """The entry, or why there is none."""
        if name not in self.entries:
            return None, f"there is no {self._kind} {name!r} in the kubeconfig"
        if name not in self._values and name not in self._problems:
            raw, file = self.entries[name]
            try:
                self._values[name] = self._read(raw, file.absolute().parent)
            except BrokenEntry as error:
                self._problems[name] = one_line(f"{self._kind} {name!r} in {file}: {error}")
        return self._values.get(name), self._problems.get(name, "")


def _resolve(
    name: str, references: _Section[ContextEntry], clusters: _Section[Cluster], users: _Section[User]
) -> Context:
    entry, problem = references.get(name)
    if entry is None:
        return Context(name, problem=problem)
    cluster, problem = clusters.get(entry.cluster)
    user, user_problem = users.get(entry.user) if entry.user else (None, "")
    if cluster is None or not cluster.server.startswith("https:"):
        user = None  # like kubectl, show credentials to no server without TLS
    return Context(
        name, entry.cluster, entry.namespace, cluster or Cluster(), user or User(), problem or user_problem
    )


def _in_cluster() -> dict[str, Any] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (SERVICE_ACCOUNT / "token").is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    context = {"cluster": IN_CLUSTER, "user": IN_CLUSTER}
    if (namespace := SERVICE_ACCOUNT / "namespace").is_file():
        context["namespace"] = namespace.read_text().strip()
    return {
        "clusters": [{"name": IN_CLUSTER, "cluster": {"server": server, "certificate-authority": "ca.crt"}}],
        "users": [{"name": IN_CLUSTER, "user": {"tokenFile": "token"}}],
        "contexts": [{"name": IN_CLUSTER, "context": context}],
        "current-context": IN_CLUSTER,
    }


class _Malformed(yaml.MarkedYAMLError):
    def __init__(self, problem: str, node: yaml.Node) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


class _Loader(yaml.CSafeLoader):
    """YAML as Go reads it, where a date is text, with errors that quote nothing."""

    _depth = 0

    # The composer recurses in C, with no limit in older libyaml, and calls these around each node.
    def descend_resolver(self, current_node: Any, current_index: object) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise _Malformed(f"nested more than {MAX_NESTING} deep", current_node)

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag in _TEXT_TAGS and isinstance(node.value, str):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (yaml.constructor.ConstructorError, ValueError, LookupError):
            raise _Malformed("this value needs quotes", node) from None


_TEXT_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "value")}


def _parse(path: Path, required: bool) -> dict[str, Any] | None:
    """A file's first document, which is all that kubectl reads: {} if it is empty, None if it is missing."""
    try:
        loader = _Loader(read_file(path))
        root = loader.get_node() if loader.check_node() else None
        if root is None or not (document := loader.construct_document(root)):
            return {}
        _check_outline(root)
        return dict(document)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return None
        raise KubeconfigError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ", such as a tab" if "cannot start any token" in str(error.problem) else ""
        raise KubeconfigError(f"{path}{line}: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise KubeconfigError(f"{path}: not UTF-8 or UTF-16 text at byte {error.position}") from None


def _check_outline(root: yaml.Node) -> None:
    if not isinstance(root, yaml.MappingNode):
        raise _Malformed("not a kubeconfig: expected `clusters`, `users` and `contexts`", root)
    for key, node in root.value:
        if node.tag.endswith(":null"):
            continue
        if key.value == "kind" and node.value not in ("Config", ""):
            raise _Malformed("not a kubeconfig: its kind is not Config", node)
        if key.value in ("clusters", "users", "contexts"):
            if not isinstance(node, yaml.SequenceNode):
                raise _Malformed(f"`{key.value}` must be a list", node)
            for item in node.value:
                if not isinstance(item, yaml.MappingNode):
                    raise _Malformed(f"each of `{key.value}` must have a name and a {key.value[:-1]}", item)

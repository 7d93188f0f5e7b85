"""Failures on the way to an API server. What a server itself refuses is a `kube.status.ApiError`."""

import re

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x1f\x7f-\x9f]")


class Unreachable(Exception):
    """No complete answer came. The message is one line that names the cause and holds no credential."""


class CredentialError(Unreachable):
    """The credential to send could not be had."""


class KubeconfigError(Exception):
    """A kubeconfig file cannot be read at all. The message names the file and quotes none of it."""


def one_line(text: str) -> str:
    """Another program's words, safe for a status or a terminal."""
    return " ".join(_TERMINAL_CODES.sub(" ", text).split())

"""Kubernetes takes JSON nested 10,000 deep, which is more than Python can parse."""

import re

MAX_DEPTH = 500
_CUT = b'"kubebraid: nested too deeply"'
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


def flattened(text: bytes) -> bytes:
    """`text` with a string in place of each array or object below `MAX_DEPTH`."""
    kept, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [text[start : token.start()], _CUT]
        elif token[2]:
            if depth == MAX_DEPTH + 1:
                start = token.end()
            depth -= 1
    return b"".join([*kept, text[start:] if depth <= MAX_DEPTH else b""])

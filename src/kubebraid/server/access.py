"""Telling a client what it may do. k9s asks before it shows anything."""

import msgspec

from kubebraid.kube.status import BadRequest
from kubebraid.server.exchange import Exchange

REVIEWS = "authorization.k8s.io/v1/selfsubjectaccessreviews"
_READS = ("get", "list", "watch")
_PROTOBUF_MAGIC = b"k8s\0"


class _Attributes(msgspec.Struct):
    verb: str = ""


class _Spec(msgspec.Struct, rename="camel"):
    resource_attributes: _Attributes | None = None
    non_resource_attributes: _Attributes | None = None


class _Review(msgspec.Struct):
    spec: _Spec


def review(exchange: Exchange) -> None:
    """The token may read everything, and change nothing."""
    try:
        allowed = _verb(exchange.request.body) in _READS
    except (ValueError, IndexError):
        raise BadRequest("the body is not a SelfSubjectAccessReview") from None
    status = {"allowed": allowed} | ({} if allowed else {"reason": "the hub is read-only"})
    answer = {"kind": "SelfSubjectAccessReview", "apiVersion": "authorization.k8s.io/v1", "status": status}
    exchange.reply(msgspec.json.encode(answer), 201)


def _verb(body: bytes) -> str:
    if not body.startswith(_PROTOBUF_MAGIC):
        asked = msgspec.json.decode(body, type=_Review).spec
        return (asked.resource_attributes or asked.non_resource_attributes or _Attributes()).verb
    # The object is field 2 of the envelope, and its spec field 2 of that. Either kind of attributes has
    # the verb as its own field 2.
    spec = _field(_field(body.removeprefix(_PROTOBUF_MAGIC), 2), 2)
    return _field(_field(spec, 1) or _field(spec, 2), 2).decode()


def _field(message: bytes, number: int) -> bytes:
    """One field of a protobuf message whose fields all have lengths."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        length, at = _varint(message, at)
        if tag == number << 3 | 2:
            return message[at : at + length]
        at += length
    return b""


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(5):
        value |= (message[at + index] & 0x7F) << 7 * index
        if message[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError("the number is too long")

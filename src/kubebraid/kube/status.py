"""Failures as Kubernetes reports them: one exception type for each `Status` reason worth catching."""

from typing import Any

import msgspec


class ApiError(Exception):
    """A request that an API server refused. `status()` is the object that goes over the wire."""

    code = 500
    reason = "InternalError"

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details or {}

    @property
    def retry_after(self) -> float | None:
        """Seconds that the server asked the client to wait."""
        seconds = self.details.get("retryAfterSeconds")
        return seconds if isinstance(seconds, int | float) else None

    def status(self) -> dict[str, Any]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.message,
            "reason": self.reason,
            **({"details": self.details} if self.details else {}),
            "code": self.code,
        }


class BadRequest(ApiError):
    code, reason = 400, "BadRequest"


class Unauthorized(ApiError):
    code, reason = 401, "Unauthorized"


class Forbidden(ApiError):
    code, reason = 403, "Forbidden"


class NotFound(ApiError):
    code, reason = 404, "NotFound"


class MethodNotAllowed(ApiError):
    code, reason = 405, "MethodNotAllowed"


class NotAcceptable(ApiError):
    code, reason = 406, "NotAcceptable"


class Conflict(ApiError):
    code, reason = 409, "Conflict"


class AlreadyExists(ApiError):
    code, reason = 409, "AlreadyExists"


class Expired(ApiError):
    """The resourceVersion or continue token cannot be resumed from: list again."""

    code, reason = 410, "Expired"


class Invalid(ApiError):
    code, reason = 422, "Invalid"


class TooManyRequests(ApiError):
    code, reason = 429, "TooManyRequests"


class Unavailable(ApiError):
    code, reason = 503, "ServiceUnavailable"


class Timeout(ApiError):
    code, reason = 504, "Timeout"


_BY_REASON = {(kind.code, kind.reason): kind for kind in ApiError.__subclasses__()}
_BY_CODE = {kind.code: kind for kind in reversed(ApiError.__subclasses__())}
_QUOTED_BODY = 200


class _Status(msgspec.Struct):
    message: str
    code: int = 500
    reason: str = ""
    details: dict[str, Any] | None = None


def parse_error(body: bytes, code: int | None = None) -> ApiError:
    """The error for a failed response, or for a watch's ERROR event, whose code is in the body alone."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):  # a proxy in front of the server answers in prose
        status = _Status(f"HTTP {code}: {body[:_QUOTED_BODY].decode(errors='replace').strip()}")
    code = code or status.code
    kind = _BY_REASON.get((code, status.reason)) or _BY_CODE.get(code, ApiError)
    error = kind(status.message, status.details)
    error.code, error.reason = code, status.reason or kind.reason
    return error

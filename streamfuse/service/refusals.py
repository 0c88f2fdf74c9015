"""Why the service turns a request down, in terms that HTTP and Flight share."""

import logging
import traceback
from typing import NamedTuple

from pydantic_core import to_json

from streamfuse.errors import (
    ConflictError,
    InputError,
    PluginError,
    SettingsError,
    StorageError,
    StreamfuseError,
)

RETRY_SECONDS = 1
# gRPC drops an error whose metadata passes 8 KiB, and Flight puts each part of it there more than once.
JSON_BYTES, MESSAGE_BYTES = 2048, 500

log = logging.getLogger("streamfuse")


class TooLargeError(InputError):
    """A request is past a limit."""


class GoneError(InputError):
    """What was asked for is no longer kept."""


class ForbiddenError(StreamfuseError):
    """The caller's token is a producer's, and this takes the admin's."""


class BusyError(StreamfuseError):
    """There is no room for a request just now."""


class UnavailableError(StreamfuseError):
    """The service is stopping, or has lost its workers."""


class Refusal(NamedTuple):
    status: int
    message: str

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status in (429, 503)

    def as_json(self) -> bytes:
        """Within JSON_BYTES, whatever room its characters take."""
        detail = self.message
        while len(text := to_json({"status": self.status, "detail": detail})) > JSON_BYTES:
            detail = detail[: len(detail) * 7 // 8]
        return text


_STATUSES: dict[type[Exception], int] = {
    TooLargeError: 413,
    GoneError: 410,
    ConflictError: 409,
    InputError: 400,
    SettingsError: 400,
    ForbiddenError: 403,
    PluginError: 422,
    BusyError: 429,
    UnavailableError: 503,
    StorageError: 503,
}


def refusal_for(error: BaseException) -> Refusal:
    # Its frames hold the request, in a cycle that the garbage collector may leave for a long time.
    traceback.clear_frames(error.__traceback__)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Refusal(status, str(error).encode(errors="replace").decode()[:2000])
    log_failure("A request failed", error)
    return Refusal(500, "The service failed on this request. Its log has the place.")


def log_failure(what: str, error: BaseException) -> None:
    """The kind of error and its place, but not its message, which may quote a subject's id."""
    cause = error.__cause__ or error
    frames = traceback.extract_tb(cause.__traceback__)
    place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    log.error("%s: %s%s.", what, type(cause).__name__, place)

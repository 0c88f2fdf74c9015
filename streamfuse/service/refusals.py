"""Why the service turns a request down, in terms that HTTP and Flight share."""

import json
import logging
import traceback
from typing import NamedTuple

from streamfuse.errors import ConflictError, InputError, PluginError, StorageError, StreamfuseError

RETRY_SECONDS = 1

log = logging.getLogger("streamfuse")


class TooLargeError(InputError):
    """A request is past a limit."""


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
        return json.dumps({"status": self.status, "detail": self.message}).encode()


_STATUSES: dict[type[Exception], int] = {
    TooLargeError: 413,
    ConflictError: 409,
    InputError: 400,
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

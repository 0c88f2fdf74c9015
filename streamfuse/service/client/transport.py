"""What the client needs of a protocol."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa

from streamfuse.errors import ConflictError, InputError, PluginError, StreamfuseError


class PassingError(Exception):
    """The same request may succeed later. `waited` is how many seconds it took to find that out."""

    def __init__(self, reason: str, waited: float = 0.0) -> None:
        super().__init__(reason)
        self.waited = waited


class Transport(Protocol):
    def exchange(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Results in order. A batch taken from `more` is in `unanswered` until its results are given."""

    def act(self, action: str, body: bytes) -> Any:
        """One of the Flight actions, or its HTTP route."""

    def results(self, query: dict[str, int]) -> pa.Table:
        """One page, for the parameters of GET /v1/results."""

    def close(self) -> None: ...


def error_for(status: int, detail: str) -> Exception:
    kinds: dict[int, type[Exception]] = {
        **dict.fromkeys((400, 410, 413), InputError),
        **dict.fromkeys((401, 403), PermissionError),
        **dict.fromkeys((408, 429, 502, 503, 504), PassingError),
        409: ConflictError,
        422: PluginError,
    }
    return kinds.get(status, StreamfuseError)(detail)

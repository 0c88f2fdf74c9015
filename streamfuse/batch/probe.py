"""One probe's input as a few flat arrays, which cost far less to make than a batch of one."""

from typing import NamedTuple

import pyarrow as pa

from streamfuse.arrays import AnyArray, Floats, Ints


class Layout(NamedTuple):
    """Where some probes keep each matcher."""

    lists: tuple[str, ...]
    rows: dict[str, slice]
    row_type: type


class Probe(NamedTuple):
    """It shares no memory with the caller's objects."""

    probe_id: str
    truth: str | bool | None  # False for "not enrolled"
    ids: bytes  # those of its lists and then its mate's, in UTF-8, each ended by NUL
    scores: Floats
    lengths: Ints  # of its lists; -1 for a matcher that failed
    rows: AnyArray  # of its dense matchers, end to end
    others: dict[str, pa.Array]  # its time and context
    nbytes: int

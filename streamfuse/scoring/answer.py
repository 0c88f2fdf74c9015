"""The answer to one probe."""

from typing import NamedTuple

import pyarrow as pa


class Answer(NamedTuple):
    """The columns of these names in a row of results."""

    candidates: list[str]  # best first
    scores: list[float]
    match: bool | None
    probability: float | None
    probe_id: str
    sequence: int

    @classmethod
    def of(cls, results: pa.RecordBatch) -> "Answer":
        return cls(*(results[name][0].as_py() for name in cls._fields))

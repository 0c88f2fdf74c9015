"""The one conversion of scores and labels from Python objects into input batches."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from streamfuse.batch.schema import matcher_names
from streamfuse.batch.validate import check_arrow

# docs/python.md lists what these can be. pandas and polars are optional, so no type can name them all.
Runs: TypeAlias = Any
Gallery: TypeAlias = Iterable[Any] | Mapping[str, Iterable[Any]] | None


def to_batch(
    runs: Runs,
    truth: Any = None,
    probe_ids: Iterable[Any] | None = None,
    gallery: Gallery = None,
    numbers: Iterator[int] | None = None,
) -> pa.RecordBatch:
    """One batch of a stream. Rows without ids take the next `numbers`, or are refused if there are none."""
    alone = truth is None and probe_ids is None and gallery is None
    if alone and isinstance(runs, pa.RecordBatch) and matcher_names(runs.schema):
        return check_arrow(runs)
    # A client that sends ready batches need not load the readers, and numba with them.
    from streamfuse.connectors.memory.source import convert

    return convert(runs, truth, probe_ids, gallery, numbers).batches[0]

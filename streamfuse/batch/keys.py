"""Which partition of a stream each probe belongs to. Clients and the service must agree on it."""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Ints
from streamfuse.batch.plain import plain_column
from streamfuse.batch.schema import is_id
from streamfuse.errors import InputError


def partition_of(key: str, partitions: int) -> int:
    """As librdkafka's default partitioner has it, so that a topic can be keyed alike."""
    return zlib.crc32(key.encode()) % partitions


def keys_in(batch: pa.RecordBatch, name: str | None) -> list[str | None]:
    """A column as text. Without it, every row has None."""
    if name not in batch.schema.names:
        return [None] * len(batch)
    kind = batch[name].type
    if not (is_id(kind) or kind == pa.bool_()):
        raise InputError(f"The column {name!r} must hold text or integers, not {kind}.")
    return list(plain_column(batch[name]).cast(pa.string()).to_pylist())


def rows_by_partition(batch: pa.RecordBatch, by: str | None, partitions: int) -> dict[int, Ints]:
    """The key is a probe's segment where it has one, else its id. An empty batch goes to the first."""
    pairs = zip(keys_in(batch, by), keys_in(batch, "probe_id"), strict=True)
    homes = np.array([partition_of(segment or probe_id or "", partitions) for segment, probe_id in pairs])
    return {int(home): np.flatnonzero(homes == home) for home in np.unique(homes if len(homes) else 0)}


def take_rows(batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    return batch if len(rows) == len(batch) else batch.take(rows)


def merge_answers(answers: Sequence[pa.RecordBatch], rows: Sequence[Ints]) -> pa.RecordBatch:
    """The answers to a batch's parts, in its order. A change of matchers may fall between two of them."""
    if len(answers) == 1:
        return answers[0]
    table = pa.concat_tables(map(pa.table, answers), promote_options="permissive")
    return pa.concat_batches(table.take(np.argsort(np.concatenate(rows))).to_batches())

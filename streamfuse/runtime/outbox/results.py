"""Reads the stored results from any position, a bounded page at a time."""

from contextlib import closing

import pyarrow as pa

from streamfuse.runtime.store import StoreReader

PAGE_BYTES = 4 * 2**20


def read_page(store: StoreReader, first: int, limit: int) -> pa.RecordBatch:
    """Consecutive results. They begin at `first` or, if that is no longer kept, at the next that is."""
    batches: list[pa.RecordBatch] = []
    size = 0
    with closing(store.results_from(first)) as kept:
        for batch in kept:
            begins = batch["sequence"][0].as_py()
            if batches and begins != first:
                break
            batch = batch.slice(max(first - begins, 0), limit)
            batch = batch.slice(0, max(len(batch) * PAGE_BYTES // batch.nbytes, 1))
            batches.append(batch)
            first, limit, size = max(first, begins) + len(batch), limit - len(batch), size + batch.nbytes
            if not limit or size >= PAGE_BYTES:
                break
    return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], store.schema)

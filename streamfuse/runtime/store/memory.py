"""The store of a stream that keeps nothing on disk."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.runtime.checkpoint import Checkpoint, Label, Snapshot, with_labels
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.erasure.results import Mentions
from streamfuse.scoring.results import result_name, result_schema

# How far back a late label or a correction finds its probe.
HORIZON, HORIZON_BYTES = 100_000, 128 * 2**20
# A batch's arrays take far more room than one probe's values, so runs of this many small ones are merged.
RUN, SMALL = 64, 16


class _Kept(NamedTuple):
    first: int
    results: pa.RecordBatch
    size: int


class MemoryStore:
    """It keeps the latest results, up to `HORIZON` probes or `HORIZON_BYTES`."""

    partition: int | None = None

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.labels: dict[int, Label] = {}
        self._kept: list[_Kept] = []
        self._bytes = self._run = 0

    @classmethod
    def restored(cls, snapshot: Snapshot, results: Sequence[pa.RecordBatch], notes: dict[str, Any]) -> Self:
        """From another's snapshot, `results_from(0)` and `bookkeeping()`."""
        store = cls(snapshot)
        store.labels = {sequence: Label(*label) for sequence, *label in notes["labels"]}
        for own, size in zip(results, notes["sizes"], strict=True):
            store._kept.append(_Kept(own["sequence"][0].as_py(), own, size))
        store._bytes, store._run = sum(notes["sizes"]), notes["run"]
        return store

    def bookkeeping(self) -> dict[str, Any]:
        """As JSON. A copy's buffers have other sizes, and it must forget the same probes."""
        labels = [[sequence, *label] for sequence, label in self.labels.items()]
        return {"labels": labels, "sizes": [kept.size for kept in self._kept], "run": self._run}

    def commit(self, checkpoint: Checkpoint) -> None:
        self.snapshot = checkpoint.snapshot
        self.labels |= checkpoint.labels
        for results in checkpoint.results:
            alike = self._run and results.schema.equals(self._kept[-1].results.schema)
            self._run = (self._run + 1 if alike else 1) if len(results) < SMALL else 0
            self._keep(results)
            if self._run == RUN:
                run, self._kept, self._run = self._kept[-RUN:], self._kept[:-RUN], 0
                self._bytes -= sum(kept.size for kept in run)
                self._keep(pa.concat_batches([kept.results for kept in run]))
        self._forget()

    def sequences(self, probe_ids: Sequence[str]) -> dict[str, int]:
        """An id that was used again stands for its latest probe."""
        found: dict[str, int] = {}
        wanted = pa.array(probe_ids, pa.string())
        for kept in reversed(self._kept):
            hits = kept.results.select(["probe_id", "sequence"])
            hits = hits.filter(pc.is_in(hits["probe_id"], wanted))
            found = dict(zip(*hits.to_pydict().values(), strict=True)) | found
            if len(found) == len(wanted):
                break
        return found

    def results_from(self, sequence: int) -> Iterator[pa.RecordBatch]:
        return (kept.results for kept in self._kept if kept.first + len(kept.results) > sequence)

    def labelled_results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        rows: dict[int, list[int]] = defaultdict(list)
        for sequence in sequences:
            place = bisect_right(self._kept, sequence, key=lambda kept: kept.first) - 1
            rows[place].append(sequence - self._kept[place].first)
        tables = [self._own_columns(self._kept[place].results).take(own) for place, own in rows.items()]
        found = pa.concat_tables(tables, promote_options="permissive")
        ordered = found.take(pc.index_in(pa.array(sequences, pa.int64()), found["sequence"].combine_chunks()))
        return with_labels(ordered.combine_chunks().to_batches()[0], self.labels)

    def erase(self, erasure: Erasure) -> None:
        # Every batch is copied, as a slice holds its neighbours' bytes. The sizes on record stay.
        self._kept = [
            kept._replace(results=Mentions(kept.results, erasure, False).erased()) for kept in self._kept
        ]
        for sequence, label in list(self.labels.items()):
            erasure.counts["labels"] += sequence in erasure.sequences or label.truth in erasure.people
            self.labels[sequence] = label._replace(truth=erasure.person(label.truth))
            if sequence in erasure.sequences:
                del self.labels[sequence]

    def _own_columns(self, results: pa.RecordBatch) -> pa.Table:
        """Other columns may change their type from batch to batch."""
        table, by = pa.table(results.select(result_schema(()).names)), self.snapshot.plan.by
        segmented = by and results["sequence"][-1].as_py() >= self.snapshot.state["segments_since"]
        if by and segmented and (name := result_name(by)) in results.schema.names:
            return table.append_column(name, results[name].cast(pa.string()))
        return table

    def _keep(self, results: pa.RecordBatch) -> None:
        self._kept.append(_Kept(results["sequence"][0].as_py(), results, results.get_total_buffer_size()))
        self._bytes += self._kept[-1].size

    def _forget(self) -> None:
        while len(self._kept) > max(self._run, 1) and (
            self._bytes > HORIZON_BYTES or self._kept[1].first <= self.snapshot.probes - HORIZON
        ):
            first, results, size = self._kept.pop(0)
            self._bytes -= size
            for sequence in range(first, first + len(results)) if self.labels else ():
                self.labels.pop(sequence, None)

"""Refuses a small request that asks for a huge answer: by naming large stored probes, or one many times."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.errors import StorageError
from streamfuse.runtime.checkpoint import PARTITION
from streamfuse.runtime.join.submission import Submission
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.parts import joined
from streamfuse.scoring.results import passed_through, result_schema
from streamfuse.service.limits import Limits
from streamfuse.service.refusals import TooLargeError

K = TypeVar("K", bound=Hashable)

# Allowed for each candidate and matcher in a result, so that a request that was answered can be sent again.
ENTRY_BYTES = 256
# Stored results that are further apart than this are not read as one page.
SPAN = 1024

_ALWAYS = (*result_schema(()).names, PARTITION.name)


class BoundedReader:
    """Reads the store for one submission. It raises TooLargeError as soon as the answer is too large."""

    def __init__(self, store: Store, submission: Submission, limits: Limits) -> None:
        self._store, self._submission = store, submission
        entries = len(submission.ids) * (store.plan.top + len(store.plan.names))
        self._limit = self._room = limits.request_bytes + entries * ENTRY_BYTES

    def results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        """As the store gives them, but without the columns that only other requests passed through."""
        wanted, own = sorted(set(sequences)), self._submission
        if len(sequences) <= 1:
            return self._store.results(sequences)
        passed = [field.name for field in passed_through(own.batch.schema, own.matchers).values()]
        columns = [name for name in self._store.schema.names if name in (*_ALWAYS, *passed)]
        *earlier, rows = self._pieces(wanted, columns)
        if earlier:  # a commit meanwhile may have widened the results
            rows = joined([*earlier, rows], rows.schema)
        self.add_repeats(sequences, lambda sequence: [rows.slice(bisect_left(wanted, sequence), 1)])
        return rows.take(pc.index_in(pa.array(sequences, pa.int64()), rows["sequence"]))

    def audit(self, sequence: int) -> dict[str, Any]:
        return self._store.audit(sequence)

    def add_repeats(self, probes: Iterable[K], parts: Callable[[K], Iterable[pa.RecordBatch]]) -> None:
        """`parts` gives the rows that go into a probe's result, which is copied each time that it recurs."""
        for probe, count in Counter(probes).items():
            if count > 1:
                self._add((count - 1) * sum(part.nbytes for part in parts(probe)))

    def _pieces(self, wanted: list[int], columns: list[str]) -> Iterator[pa.RecordBatch]:
        """A page at a time, since nothing says beforehand how large they are."""
        start = 0
        while start < len(wanted):
            first, last = wanted[start], wanted[bisect_left(wanted, wanted[start] + SPAN) - 1]
            page = read_page(self._store, first, last + 1 - first)
            if page["sequence"][:1].to_pylist() != [first]:
                raise StorageError(f"The answer at sequence {first:,} is no longer kept.")
            own = wanted[start : (start := bisect_left(wanted, first + len(page)))]
            piece = page.select(columns).take(pa.array([sequence - first for sequence in own], pa.int64()))
            self._add(piece.nbytes)
            yield piece

    def _add(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise TooLargeError(
                f"The answer would take more than {self._limit:,} bytes. "
                "Send each probe once, and fewer at a time."
            )

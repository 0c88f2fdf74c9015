"""Erases ids from results. Every row keeps its sequence, so that whoever follows them meets no gap."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools
from streamfuse.runtime.checkpoint import PARTITION
from streamfuse.runtime.erasure import columns
from streamfuse.runtime.erasure.erasure import ERASED, Erasure
from streamfuse.scoring.results import result_schema

MATCHER_IDS = ("top_candidate", "winner_without", "winner_with")
# An erased probe keeps its place, and reads as one that no matcher answered.
KEPT = ("sequence", "plan")
BLANK = {"probe_id": ERASED, "candidates": [], "scores": [], "counted": [], "partial": False, "matchers": {}}


class Mentions:
    """Where these results name the ids. `partitioned` says whether the column `partition` is ours."""

    def __init__(self, results: pa.RecordBatch, erasure: Erasure, partitioned: bool) -> None:
        self._results, self._erasure = results, erasure
        self._kept = (*KEPT, PARTITION.name) if partitioned else KEPT
        self.probes = columns.equal_to(results["probe_id"], erasure.probes)
        leaders = [own.field(name) for own in results["matchers"].flatten() for name in MATCHER_IDS]
        named = np.zeros(len(results), bool)
        for column in (results["candidates"], results["truth"], *leaders):
            named |= columns.equal_to(column, erasure.people)
        self._cells: dict[str, Bools] = {
            name: columns.to_empty(results[name], erasure, named)
            for name in results.schema.names[len(result_schema(())) :]
            if name not in self._kept
        }
        self.answers = np.any([named, *self._cells.values()], axis=0) & ~self.probes
        # With those of earlier erasures, one of which may have been cut short before its late labels.
        gone = self.probes | columns.equal_to(results["probe_id"], [ERASED])
        erasure.sequences.update(results["sequence"].filter(gone).to_pylist())

    def __bool__(self) -> bool:
        return bool(self.probes.any() or self.answers.any())

    def erased(self) -> pa.RecordBatch:
        results, counts = self._results, self._erasure.counts
        counts["probes"] += int(self.probes.sum())
        counts["answers"] += int(self.answers.sum())
        arrays = [self._column(name, results[name]) for name in results.schema.names]
        return pa.RecordBatch.from_arrays(arrays, schema=results.schema)

    def _column(self, name: str, column: pa.Array) -> pa.Array:
        names = dict.fromkeys(self._erasure.people, ERASED)

        def field(key: str, values: pa.Array) -> pa.Array:
            return columns.replaced(values, names) if key in MATCHER_IDS else values

        if name in self._kept:
            return column
        if name in ("candidates", "truth"):
            column = columns.replaced(column, names)
        elif name == "matchers":
            column = columns.with_fields(column, lambda _, own: columns.with_fields(own, field))
        if name not in BLANK:
            return columns.emptied(column, self.probes | self._cells.get(name, False))
        rows = np.where(self.probes, len(column), np.arange(len(column)))
        return pc.take(pa.concat_arrays([column, pa.array([BLANK[name]], column.type)]), rows)

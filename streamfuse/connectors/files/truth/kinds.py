"""Where labels come from: the probes' own ids, or a table of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools
from streamfuse.batch.schema import is_dense, is_shortlist
from streamfuse.batch.views import shortlists
from streamfuse.connectors.files.chunks import FileChunk
from streamfuse.connectors.files.paths import identity
from streamfuse.errors import ConflictError, InputError
from streamfuse.scoring.checks.spelling import in_any_spelling
from streamfuse.scoring.gallery_index import index_of

SAME_ID = "same-id"

PAIR = ["probe_id", "candidate_id"]


class SameId:
    """A probe whose id is in no gallery has no mate, unless a shortlist's unknown gallery may hold it."""

    mates = judged = task = None

    def identity(self) -> str:
        return SAME_ID

    def labels(self, chunk: FileChunk) -> pa.RecordBatch:
        ids, schema = chunk.ids(), chunk.schema
        enrolled = np.ones(len(ids), bool)
        if not any(is_shortlist(kind) for kind in schema.types):
            enrolled = _in_gallery(ids, schema)
        return pa.record_batch({"truth": pc.if_else(enrolled, ids, None), "enrolled": enrolled})

    def check(self, chunks: Iterable[FileChunk]) -> None:
        for chunk in chunks:
            ids, schema = chunk.ids(), chunk.schema
            if _in_gallery(ids, schema).any():
                return
            names = [field.name for field in schema if is_shortlist(field.type)]
            columns = chunk.load().select(names).columns if names else []
            if any(pc.is_in(shortlists(column).ids, ids).true_count for column in columns):
                return
        raise InputError(
            "--truth same-id says that a mate has its probe's id, but no probe's id is among the candidates. "
            "Give a probe_id,truth table instead."
        )


def _in_gallery(ids: pa.Array, schema: pa.Schema) -> Bools:
    if not any(map(is_dense, schema.types)):
        return np.zeros(len(ids), bool)
    # Another spelling is for the input checks to refuse or to join. It must not pass for a stranger.
    return in_any_spelling(index_of(schema), ids)


@dataclass(frozen=True)
class TruthTable:
    # Every labelled probe's mates and their grades, whether or not the probe is in the input.
    judged: dict[str, dict[str, float]]

    # What the form of the labels says that they are for.
    task: Literal["verification", "retrieval"] | None = None

    path: Path | None = None

    @cached_property
    def mates(self) -> dict[str, dict[str, float]] | None:
        """None if the truth column, which holds one mate, says it all."""
        several = self.task == "retrieval" or any(len(own) > 1 for own in self.judged.values())
        return self.judged if several else None

    def identity(self) -> str | None:
        return identity(self.path) if self.path else None

    def labels(self, chunk: FileChunk) -> pa.RecordBatch:
        return self.columns_for(chunk.ids())

    def columns_for(self, probes: pa.Array) -> pa.RecordBatch:
        """The truth and enrolled columns. The truth stays null for a probe with several mates."""
        found = list(map(self.judged.get, probes.to_pylist()))
        truth = pa.array([min(own) if own and len(own) == 1 else None for own in found], pa.string())
        enrolled = pa.array([None if own is None else bool(own) for own in found], pa.bool_())
        return pa.record_batch({"truth": truth, "enrolled": enrolled})

    def check(self, chunks: Iterable[FileChunk]) -> None:
        """Refuse labels that fit no probe. Reading stops at the first that does."""
        example, place = None, self.path or "The truth"
        for chunk in chunks:
            ids = chunk.ids().to_pylist()
            if not self.judged.keys().isdisjoint(ids):
                return
            example = example or ids[0]
        if not self.judged:
            raise InputError(f"{place}: It labels no probe.")
        raise InputError(
            f"{place}: None of its probes is in the input. It begins with {next(iter(self.judged))!r} and "
            f"the input with {example!r}. Ids are compared as text; for a matrix, check --probes too."
        )


def from_grades(table: pa.Table, task: Literal["verification", "retrieval"] | None = None) -> TruthTable:
    """From probe_id, candidate_id and grade. A grade above 0 is a mate, and a pair's best grade counts."""
    judged: dict[str, dict[str, float]] = {probe: {} for probe in table["probe_id"].unique().to_pylist()}
    mates = table.filter(pc.and_(pc.greater(table["grade"], 0), table["candidate_id"].is_valid()))
    for probe, mate, grade in zip(*(mates[name].to_pylist() for name in (*PAIR, "grade")), strict=True):
        judged[probe][mate] = max(grade, judged[probe].get(mate, 0))
    return TruthTable(judged, task)


def from_label_columns(tables: Sequence[pa.Table]) -> TruthTable:
    """From the labels that score files give each comparison. Each file may list other mates."""
    table = pa.concat_tables(tables)
    table = table.append_column("mate", pc.greater(table["grade"], 0))
    pairs = _with_both(table, PAIR)
    if len(pairs):
        probe, candidate = (pairs[name][0].as_py() for name in PAIR)
        raise ConflictError(f"Candidate {candidate!r} is labelled as a mate of {probe!r}, and as none.")
    mated = len(table.filter(table["mate"])["probe_id"].unique())
    # A search compares a probe with others besides its mate.
    searches = 2 * len(_with_both(table, ["probe_id"])) >= mated
    return from_grades(table, None if searches else "verification")


def _with_both(table: pa.Table, keys: list[str]) -> pa.Table:
    groups = table.group_by(keys, use_threads=False).aggregate([("mate", "any"), ("mate", "all")])
    return groups.filter(pc.not_equal(groups["mate_any"], groups["mate_all"]))

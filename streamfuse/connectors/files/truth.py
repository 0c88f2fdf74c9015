"""Labels that come from outside the score files: a table, TREC judgements, or the probes' own ids."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.arrays import Bools
from streamfuse.batch.schema import is_dense, is_shortlist
from streamfuse.batch.validate import probe_columns
from streamfuse.batch.views import shortlists
from streamfuse.connectors.files.chunks import FileChunk
from streamfuse.connectors.files.paths import check_path, identity, reading
from streamfuse.connectors.files.readers.parquet import ParquetReader
from streamfuse.connectors.files.readers.table import PROBE
from streamfuse.connectors.files.readers.trec import are_judgements
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import Comparisons
from streamfuse.connectors.files.tables.delimited import read_cells
from streamfuse.connectors.files.tables.jsonl import is_json_lines, read_json_lines
from streamfuse.connectors.files.tables.layout import find_table, headed, headless
from streamfuse.errors import InputError
from streamfuse.scoring.gallery_index import index_of

SAME_ID = "same-id"


class Truth(Protocol):
    @property
    def mates(self) -> dict[str, set[str]] | None: ...

    def identity(self) -> str: ...

    def labels(self, chunk: FileChunk) -> pa.RecordBatch:
        """The truth and enrolled columns."""

    def check(self, chunks: Iterable[FileChunk]) -> None:
        """Refuse labels that fit no probe. Reading stops at the first that does."""


class SameId:
    """A probe whose id is in no gallery has no mate, unless a shortlist's unknown gallery may hold it."""

    mates = None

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
    return index_of(schema).pool.find(ids) >= 0


@dataclass(frozen=True)
class TruthFile:
    path: Path
    rows: dict[str, int]
    columns: pa.RecordBatch
    mates: dict[str, set[str]] | None = None

    def identity(self) -> str:
        return identity(self.path)

    def labels(self, chunk: FileChunk) -> pa.RecordBatch:
        return self.columns.take(pa.array(map(self.rows.get, chunk.ids().to_pylist()), pa.int64()))

    def check(self, chunks: Iterable[FileChunk]) -> None:
        example = None
        for chunk in chunks:
            ids = chunk.ids().to_pylist()
            if not self.rows.keys().isdisjoint(ids):
                return
            example = example or ids[0]
        raise InputError(
            f"{self.path}: None of its probes is in the input. It begins with {next(iter(self.rows))!r} and "
            f"the input with {example!r}. Ids are compared as text; for a matrix, check --probes too."
        )


def open_truth(truth: str | Path) -> Truth:
    if truth == SAME_ID:
        return SameId()
    path = Path(truth)
    with reading(path):
        check_path(path)
        if ParquetReader.recognizes(path):
            return _table(path, Cells.of_table(pq.ParquetFile(path).read()))
        if is_json_lines(path):
            return _table(path, read_json_lines(path))
        if found := find_table(path, headed(PROBE, ["truth"])):
            return _table(path, read_cells(path, *found))
        if found := find_table(path, headless(are_judgements)):
            return _judgements(path, read_cells(path, *found))
        raise InputError("A truth file needs a header with probe_id and truth, or must be TREC judgements.")


def _table(path: Path, cells: Cells) -> TruthFile:
    probes = cells.ids(cells.need(*PROBE))
    table = Comparisons(probes, cells.ids(cells.need("truth"), required=False))
    table.add_labels(cells)
    columns = probe_columns(table.batch())
    return _truth_file(path, table.probes.to_pylist(), columns["truth"], columns["enrolled"])


def _judgements(path: Path, cells: Cells) -> TruthFile:
    """A grade above 0 is a mate. The truth column holds one id, so it stays null for a probe with several."""
    cells.need_width(4)
    queries, grades = cells.ids(0), cells.scores([3])[0]
    cells.refuse(np.isnan(grades), 3, "the grade is missing.")
    mates: dict[str, set[str]] = {query: set() for query in queries.unique().to_pylist()}
    relevant = (ids.filter(grades > 0).to_pylist() for ids in (queries, cells.ids(2)))
    for query, document in zip(*relevant, strict=True):
        mates[query].add(document)
    truth = pa.array([min(own) if len(own) == 1 else None for own in mates.values()], pa.string())
    return _truth_file(path, list(mates), truth, pa.array(map(bool, mates.values())), mates)


def _truth_file(
    path: Path,
    probes: list[str],
    truth: pa.Array,
    enrolled: pa.Array,
    mates: dict[str, set[str]] | None = None,
) -> TruthFile:
    rows = {probe: row for row, probe in enumerate(probes)}
    return TruthFile(path, rows, pa.record_batch({"truth": truth, "enrolled": enrolled}), mates)

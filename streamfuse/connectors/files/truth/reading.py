"""Reads a truth file: a table of mates, a list of trials, or relevance judgements."""

import os
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.connectors.files.paths import begins_with, check_path, reading, refuse_foreign
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable
from streamfuse.connectors.files.tables.delimited import read_cells
from streamfuse.connectors.files.tables.headings import (
    CANDIDATE,
    ID_HEADING,
    LABEL,
    MATE,
    PROBE,
    is_label,
    key,
)
from streamfuse.connectors.files.tables.json_text import is_json, read_json
from streamfuse.connectors.files.tables.layout import TextRows, find_table, headed, headless
from streamfuse.connectors.files.tables.numbers import is_number
from streamfuse.connectors.files.truth.kinds import SAME_ID, SameId, TruthTable, from_grades
from streamfuse.errors import InputError

# More different fractions than this are scores, not grades.
MOST_GRADES = 10


def open_truth(truth: str | os.PathLike[str]) -> SameId | TruthTable:
    if truth == SAME_ID:
        return SameId()
    path = Path(truth)
    with reading(path):
        check_path(path)
        return replace(_read(path), path=path)


def truth_of(table: pa.Table) -> TruthTable:
    return _headed(Cells.of_table(table))


def _read(path: Path) -> TruthTable:
    if begins_with(path, b"PAR1"):
        return truth_of(pq.ParquetFile(path).read())
    refuse_foreign(path)
    if is_json(path):
        return _headed(read_json(path, "grade"))
    if found := find_table(path, headed(PROBE, MATE + CANDIDATE)):
        return _headed(read_cells(path, *found))
    if found := find_table(path, headless(_could_be_truth, spaced=False)):
        return _headless(read_cells(path, *found))
    raise InputError(
        "A truth file needs a header with probe_id and truth. Without one, its lines are `probe mate`, "
        "`probe candidate label`, `label probe candidate` or TREC's `query 0 document grade`."
    )


def _could_be_truth(data: TextRows) -> bool:
    if len(data[0]) == 2:
        return all(data[0]) and not ID_HEADING.fullmatch(key(data[0][0]))  # a header with other names
    last = is_number(data[0][-1]) or is_label(data[0][-1])
    return (len(data[0]) in (3, 4) and last) or (len(data[0]) == 3 and is_label(data[0][0]))


def _headed(cells: Cells) -> TruthTable:
    probe = cells.need(*PROBE)
    if (mate := cells.find(*MATE)) is None and (candidate := cells.find(*CANDIDATE)) is not None:
        return _graded(cells, probe, candidate, cells.find(*LABEL, "score"))
    mate = cells.need(*MATE) if mate is None else mate
    probes, mates = cells.ids(probe), cells.ids(mate, required=False)
    table, known = ComparisonTable(probes, mates), np.asarray(mates.is_valid())
    enrolled = pa.nulls(len(probes), pa.bool_())
    if (column := cells.find("enrolled")) is not None:
        enrolled = table.agreed(cells, column, cells.flags(column)).take(pc.index_in(probes, table.probes))
        strangers = ~np.asarray(enrolled.fill_null(True))
        cells.refuse(strangers & known, column, "the probe is not enrolled, but its truth names a mate.")
        known = known | strangers
    elif alike := get_close_matches("enrolled", cells.names, 1, 0.85):
        raise InputError(f"The column {alike[0]!r} must be spelled 'enrolled'.")
    grades = pa.table({"probe_id": probes, "candidate_id": mates, "grade": np.ones(len(probes))})
    return from_grades(grades.filter(known))


def _headless(cells: Cells) -> TruthTable:
    width = cells.need_width(2, 3, 4)
    if width == 2:
        return _graded(cells, 0, 1, None)
    if width == 4:
        return _graded(cells, 0, 2, 3)
    first, last = (cells.columns[column].unique().to_pylist() for column in (0, 2))
    if not all(map(is_label, first)) or (not any(map(is_number, last)) and all(map(is_label, last))):
        return _graded(cells, 0, 1, 2)
    if all(map(is_number, last)):
        raise InputError(
            "Its first and its last column could both be the labels. Add a header that names "
            "probe_id, candidate_id and label."
        )
    return _graded(cells, 1, 2, 0)


def _graded(cells: Cells, probe: int, candidate: int, grade: int | None) -> TruthTable:
    grades = np.ones(len(cells.lines)) if grade is None else cells.grades(grade)
    # Under a header, a row with neither candidate nor grade is a probe without a mate.
    probes, candidates = cells.ids(probe), cells.ids(candidate, ~np.isnan(grades) | (not any(cells.names)))
    if grade is not None:
        cells.refuse(~np.isfinite(grades) & np.asarray(candidates.is_valid()), grade, "{} is no label.")
        odd = np.nan_to_num(grades) % 0.25 > 0
        # TREC's four columns are not a list of scores, so they may hold a few other fractions.
        if len(cells.names) != 4 or any(cells.names) or len(np.unique(grades[odd])) > MOST_GRADES:
            cells.refuse(odd, grade, "{} looks like a score, not a label or a grade.")
    table = pa.table({"probe_id": probes, "candidate_id": candidates, "grade": grades})
    if grade is None:
        return from_grades(table)
    spellings = filter(None, cells.columns[grade].unique().cast(pa.string()).to_pylist())
    # Kaldi's trials have words for labels, and VoxCeleb's have the label first.
    trials = not all(map(is_number, spellings)) or (grade < probe and not any(cells.names))
    return from_grades(table, "verification" if trials else "retrieval")

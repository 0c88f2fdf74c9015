"""The comparison table: a row for each comparison of a probe with a candidate."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Floats
from streamfuse.batch.schema import matcher_names
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable, check_matcher_count
from streamfuse.connectors.files.tables.headings import (
    CANDIDATE,
    GRADE,
    ID_HEADING,
    LABEL,
    PROBE,
    is_label,
    key,
)
from streamfuse.connectors.files.tables.json_text import is_json, read_json
from streamfuse.connectors.files.tables.layout import Preview, Start, TextRows, headed, headless
from streamfuse.connectors.files.tables.numbers import is_fraction, is_number, is_score_text
from streamfuse.connectors.files.tables.score_columns import ABOUT_ROWS, score_columns
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile, Reader

# Lists without a header, by the toolkits that write them.
HEADLESS = (
    ("probe_id", "candidate_id", "score"),  # pyeer, Kaldi
    ("score", "probe_id", "candidate_id"),  # VoxCeleb
    ("probe_id", "candidate_id", "score", "label"),
)

JUDGEMENTS = re.compile(r"(?i)qrel|judge?ment")


class TableOptions(Reader):
    fallback: ClassVar[bool] = True

    # The columns that are matchers, with commas between them.
    scores: str | None = None

    # The column that says whether each comparison is with a mate.
    label: str | None = None

    def comparisons(self, cells: Cells, path: Path) -> LoadedFile:
        # Judgements may head their grades `score`, and then only the file's name or BEIR's tells them apart.
        named = JUDGEMENTS.search(path.name) or path.parent.name == "qrels" or "corpus-id" in cells.names
        score = cells.find("score") if named and not self.scores else None
        if score is not None and not (np.nan_to_num(cells.scores([score])) % 1).any():
            raise InputError(
                "It looks like judgements, which go after --truth. If it holds scores, add "
                "--format NAME:scores=score."
            )
        return comparison_table(cells, matcher_name(path), self.scores, self.label)


class TableReader(TextReader, TableOptions):
    """A comparison table in CSV, TSV or other delimited text, or lines of probe, candidate and score."""

    name: ClassVar[str] = "table"
    layout: ClassVar[str] = "a header with probe_id, candidate_id and the scores, or lines of those three"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        start = headed(PROBE, CANDIDATE)(preview)
        for names in HEADLESS if start is None else ():
            start = headless(partial(_is_list, names=names, sure=sure), spaced=False)(preview)
            # A shorter line above may be the header of a matrix without a corner.
            if start and preview.widths[start.row] >= len(names):
                return start._replace(implied=names)
        return start if start and start.names else None

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        if cells.implied:
            cells.ids(cells.need(*CANDIDATE))  # or a title would pass for a probe that found nothing
        return self.comparisons(cells, path)


class JsonReader(TableOptions):
    """JSON: a comparison table as an object on each line or as an array, or {probe: {candidate: score}}."""

    name: ClassVar[str] = "jsonl"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return is_json(path)

    def read(self, path: Path) -> LoadedFile:
        return self.comparisons(read_json(path, "score"), path)


def holds_comparisons(schema: pa.Schema) -> bool:
    return not matcher_names(schema) and any(key(name) in map(key, CANDIDATE) for name in schema.names)


def comparisons_of(table: pa.Table, name: str, scores: str | None = None) -> LoadedFile:
    return comparison_table(Cells.of_table(table), name, scores, None)


def comparison_table(cells: Cells, name: str, named: str | None, label: str | None) -> LoadedFile:
    """`name` is for the matcher of a lone `score` column. The others are the readers' options."""
    probe, candidate, matcher = cells.need(*PROBE), cells.need(*CANDIDATE), cells.find("matcher")
    probes, candidates = cells.ids(probe), cells.ids(candidate, required=False)
    table = ComparisonTable(probes, candidates)
    chosen = [cells.need(own) for own in named.split(",")] if named else []
    labelled = cells.need(label) if label else _find_labels(cells, table, candidates, chosen)
    known = {probe, candidate, matcher, labelled, *map(cells.find, ("truth", "enrolled", "time"))}
    others = [column for column in range(len(cells.names)) if column not in known]
    chosen = chosen or (score_columns(cells, table, others) if matcher is None else [cells.need("score")])
    check_matcher_count(len(chosen))
    scores = cells.scores(chosen)
    scored, unnamed = ~np.isnan(scores), np.asarray(candidates.is_null())
    cells.refuse(unnamed & scored.any(axis=0), candidate, "a score has no candidate.")

    table.add_labels(cells)
    if (time := cells.find("time")) is not None:
        table.add("time", table.first(cells.times(time)))
    ranks = _ranks(cells, chosen)
    if matcher is not None:
        if len(chosen) > 1:
            raise InputError("A table with a matcher column has one column of scores.")
        table.add_matchers(cells.ids(matcher), scores[0], ranks=ranks)
    elif len(chosen) == 1 and key(cells.names[chosen[0]]) == "score":
        table.add_matcher(name, scores[0], ranks=ranks)
    else:
        # Unless the table is a full grid, an empty cell is a candidate that only other matchers listed.
        grid = table.is_grid()
        for column, own, filled in zip(chosen, scores, scored, strict=True):
            table.add_matcher(cells.names[column], own, None if grid else filled | unnamed, ranks=ranks)
    for column in others:
        heading, values = cells.names[column], cells.columns[column]
        if column not in chosen and not ABOUT_ROWS.fullmatch(key(heading)) and not table.varies(values):
            table.add(heading, table.first(values))
    file = LoadedFile(table.batch())
    if labelled is None:
        return file
    labels = pa.table({"probe_id": probes, "candidate_id": candidates, "grade": cells.grades(labelled)})
    return replace(file, labels=labels.filter(~np.isnan(labels["grade"])))


def _find_labels(cells: Cells, table: ComparisonTable, candidates: pa.Array, chosen: list[int]) -> int | None:
    """A column with a label's name may also hold classes, of candidates or of probes, or be a score."""
    for name in LABEL if cells.find("truth") is None else ():
        if (column := cells.find(name)) is None or column in chosen or not _holds_labels(cells, column):
            continue
        mated = cells.grades(column) > 0
        if table.varies(pa.array(mated)) or not (table.differing(candidates) & mated).any():
            return column
    return None


def _holds_labels(cells: Cells, column: int) -> bool:
    if pa.types.is_nested(cells.columns[column].type):
        return False
    values = [value for value in cells.columns[column].unique().cast(pa.string()).to_pylist() if value]
    if key(cells.names[column]) in GRADE:
        return any(map(is_label, values)) and all(is_label(own) or _is_grade(own) for own in values)
    return bool(values) and all(map(is_label, values))


def _is_grade(cell: str) -> bool:
    return cell.removesuffix(".0").lstrip("-").isdecimal() or not is_number(cell)


def _ranks(cells: Cells, chosen: list[int]) -> Floats | None:
    """With several columns of scores, the ranks could be any one's."""
    column = cells.find("rank")
    if column is None or column in chosen or len(chosen) > 1:
        return None
    try:
        ranks: Floats = cells.scores([column])[0]
    except InputError:  # such as an officer's
        return None
    return ranks


def _is_list(data: TextRows, names: tuple[str, ...], sure: bool) -> bool:
    if len(data[0]) != len(names):
        return False
    columns = dict(zip(names, zip(*data, strict=True), strict=True))
    probes, candidates, scores = (columns[name] for name in HEADLESS[0])
    if not is_score_text(scores[0]) or not all(map(is_label, columns.get("label", ()))) or "" in probes:
        return False
    fractions, named = any(map(is_fraction, scores)), not any(map(is_score_text, candidates))
    if not sure:
        return names == HEADLESS[0]
    apart = named and set(probes).isdisjoint(candidates)
    # Not a matrix without ids, a list of labels or ranks, or trials, which repeat a pair of people.
    return (
        not ID_HEADING.fullmatch(key(data[0][0]))
        and not any(map(is_fraction, (*probes, *candidates)))
        and (len(set(zip(probes, candidates, strict=True))) == len(data) or apart)
        and (fractions or (named and names == HEADLESS[0] and not _could_count(scores)))
    )


def _could_count(values: tuple[str, ...]) -> bool:
    """Whether whole numbers are as few and as close together as ranks, grades or labels."""
    numbers = sorted({int(value) for value in values if value.lstrip("-").isdecimal()})
    return not numbers or (numbers[0] <= 1 and numbers[-1] - numbers[0] <= max(len(numbers), 4))

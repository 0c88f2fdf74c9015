"""The comparison table: a row for each comparison of a probe with a candidate."""

import logging
import re
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from streamfuse.batch.schema import is_score, matcher_names
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells, key
from streamfuse.connectors.files.tables.comparisons import Comparisons, check_matcher_count
from streamfuse.connectors.files.tables.jsonl import is_json_lines, read_json_lines
from streamfuse.connectors.files.tables.layout import Preview, Start, headed
from streamfuse.connectors.files.tables.numbers import has_numbers, is_score_text
from streamfuse.errors import InputError
from streamfuse.plugin.reader import LoadedFile, Reader

log = logging.getLogger(__name__)

PROBE, CANDIDATE = ("probe_id", "probe"), ("candidate_id", "candidate")
KNOWN = {key(name) for name in (*PROBE, *CANDIDATE, "matcher", "truth", "enrolled", "time")}

# Numbers that often stand beside scores. Fused as a matcher, a label would make any system look perfect.
NOT_SCORES = re.compile(
    r"|unnamed\d+|id|no|row(id|number)?|index(level\d+)?|rank"
    r"|label|target|class|decision|(is)?(genuine|mated?|match)"
)


class TableReader(TextReader):
    """A comparison table in CSV, TSV or other delimited text."""

    name: ClassVar[str] = "table"
    layout: ClassVar[str] = "a header with probe_id, candidate_id and the scores"

    scores: str | None = None

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        return headed(PROBE, CANDIDATE)(preview)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        return comparison_table(cells, matcher_name(path), self.scores)


class JsonLinesReader(Reader):
    """A comparison table with one JSON object on each line."""

    name: ClassVar[str] = "jsonl"
    fallback: ClassVar[bool] = True

    scores: str | None = None

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return is_json_lines(path)

    def read(self, path: Path) -> LoadedFile:
        return comparison_table(read_json_lines(path), matcher_name(path), self.scores)


def holds_comparisons(schema: pa.Schema) -> bool:
    return not matcher_names(schema) and any(key(name) in map(key, CANDIDATE) for name in schema.names)


def comparisons_of(table: pa.Table, name: str, scores: str | None = None) -> LoadedFile:
    """`name` is for the matcher of a lone `score` column."""
    return comparison_table(Cells.of_table(table), name, scores)


def comparison_table(cells: Cells, name: str, named: str | None = None) -> LoadedFile:
    """`named` lists the score columns, with commas between them."""
    probes, candidate, matcher = cells.ids(cells.need(*PROBE)), cells.need(*CANDIDATE), cells.find("matcher")
    others = [number for number, name in enumerate(cells.names) if key(name) not in KNOWN]
    candidates = cells.ids(candidate, required=False)
    table = Comparisons(probes, candidates)
    if named:
        chosen = [cells.need(name) for name in named.split(",")]
    else:
        chosen = [cells.need("score")] if matcher is not None else _score_columns(cells, table, others)
    check_matcher_count(len(chosen))
    scores = cells.scores(chosen)
    scored, unnamed = ~np.isnan(scores), np.asarray(candidates.is_null())
    cells.refuse(unnamed & scored.any(axis=0), candidate, "a score has no candidate.")

    table.add_labels(cells)
    if (time := cells.find("time")) is not None:
        table.add("time", table.first(cells.times(time)))
    if matcher is not None:
        if len(chosen) > 1:
            raise InputError("A table with a matcher column has one column of scores.")
        table.add_matchers(cells.ids(matcher), scores[0])
    elif len(chosen) == 1 and key(cells.names[chosen[0]]) == "score":
        table.add_matcher(name, scores[0])
    else:
        # Unless the table is a full grid, an empty cell is a candidate that only other matchers listed.
        grid = table.is_grid()
        for column, own, filled in zip(chosen, scores, scored, strict=True):
            table.add_matcher(cells.names[column], own, None if grid else filled | unnamed)
    for column in others:
        if column not in chosen and cells.names[column] and not _varies(table, cells.columns[column]):
            table.add(cells.names[column], table.first(cells.columns[column]))
    return LoadedFile(table.batch())


def _score_columns(cells: Cells, table: Comparisons, others: list[int]) -> list[int]:
    numeric = [
        column
        for column in others
        if not NOT_SCORES.fullmatch(key(cells.names[column])) and _holds_numbers(cells.columns[column])
    ]
    score = cells.find("score")
    if score is None and not numeric:
        raise InputError(f"No column holds scores. The columns are: {', '.join(cells.names)}.")
    if score is None:
        steady = [cells.names[column] for column in numeric if not _varies(table, cells.columns[column])]
        if 0 < len(steady) < len(numeric):
            log.warning(
                "Read as a matcher, though the same for all of a probe's candidates: %s. "
                "--format table:scores=A,B names the matchers.",
                ", ".join(map(repr, steady)),
            )
        return numeric
    for column in numeric:
        if column != score and _varies(table, cells.columns[column]):
            name = cells.names[column]
            raise InputError(
                f"The column {name!r} stands beside 'score', and may or may not be a matcher. Rename "
                f"one, or choose with --format table:scores=score or --format table:scores=score,{name}."
            )
    return [score]


def _holds_numbers(texts: pa.Array) -> bool:
    """One number is enough: a slip of the pen among scores must be reported, not make them a note."""
    if texts.type != pa.string():
        return is_score(texts.type) or bool(pa.types.is_decimal(texts.type))
    return has_numbers(texts) or all(map(is_score_text, texts.drop_null().unique().to_pylist()))


def _varies(table: Comparisons, texts: pa.Array) -> bool:
    comparable = not (pa.types.is_nested(texts.type) or texts.type == pa.null())
    return not comparable or bool(table.differing(texts).any())

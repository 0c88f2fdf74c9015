"""The comparison table: a row for each comparison of a probe with a candidate."""

import logging
import re
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from streamfuse.batch.schema import is_score, matcher_names
from streamfuse.connectors.files.comparisons import Comparisons, check_matcher_count
from streamfuse.connectors.files.files import matcher_name
from streamfuse.connectors.files.part import Part, loaded
from streamfuse.connectors.files.text.jsonl import is_json_lines, read_json_lines
from streamfuse.connectors.files.text.layout import Sample, Start, headed
from streamfuse.connectors.files.text.numbers import has_numbers, is_score_text
from streamfuse.connectors.files.text.reader import TextReader
from streamfuse.connectors.files.text.sheet import Sheet, key
from streamfuse.errors import InputError
from streamfuse.plugin import Reader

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
    def locate(cls, sample: Sample, sure: bool) -> Start | None:
        return headed(PROBE, CANDIDATE)(sample)

    def batch(self, sheet: Sheet, path: Path) -> pa.RecordBatch:
        return comparison_table(sheet, path, self.scores)


class JsonLinesReader(Reader):
    """A comparison table with one JSON object on each line."""

    name: ClassVar[str] = "jsonl"

    scores: str | None = None

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return is_json_lines(path)

    def read(self, path: Path) -> Part:
        return loaded(path, comparison_table(read_json_lines(path), path, self.scores))


def holds_comparisons(schema: pa.Schema) -> bool:
    return not matcher_names(schema) and any(key(name) in map(key, CANDIDATE) for name in schema.names)


def comparison_table(sheet: Sheet, path: Path, named: str | None = None) -> pa.RecordBatch:
    """`named` lists the score columns, with commas between them."""
    probes, candidate, matcher = sheet.ids(sheet.need(*PROBE)), sheet.need(*CANDIDATE), sheet.find("matcher")
    others = [number for number, name in enumerate(sheet.names) if key(name) not in KNOWN]
    candidates = sheet.ids(candidate, required=False)
    table = Comparisons(probes, candidates)
    if named:
        chosen = [sheet.need(name) for name in named.split(",")]
    else:
        chosen = [sheet.need("score")] if matcher is not None else _score_columns(sheet, table, others)
    check_matcher_count(len(chosen))
    scores = sheet.scores(chosen)
    scored, unnamed = ~np.isnan(scores), np.asarray(candidates.is_null())
    sheet.refuse(unnamed & scored.any(axis=0), candidate, "a score has no candidate.")

    table.add_labels(sheet)
    if (time := sheet.find("time")) is not None:
        table.add("time", table.first(sheet.times(time)))
    if matcher is not None:
        if len(chosen) > 1:
            raise InputError("A table with a matcher column has one column of scores.")
        table.add_matchers(sheet.ids(matcher), scores[0])
    elif len(chosen) == 1 and key(sheet.names[chosen[0]]) == "score":
        table.add_matcher(matcher_name(path), scores[0])
    else:
        # Unless the table is a full grid, an empty cell is a candidate that only other matchers listed.
        grid = table.is_grid()
        for column, own, filled in zip(chosen, scores, scored, strict=True):
            table.add_matcher(sheet.names[column], own, None if grid else filled | unnamed)
    for column in others:
        if column not in chosen and sheet.names[column] and not _varies(table, sheet.columns[column]):
            table.add(sheet.names[column], table.first(sheet.columns[column]))
    return table.batch()


def _score_columns(sheet: Sheet, table: Comparisons, others: list[int]) -> list[int]:
    numeric = [
        column
        for column in others
        if not NOT_SCORES.fullmatch(key(sheet.names[column])) and _holds_numbers(sheet.columns[column])
    ]
    score = sheet.find("score")
    if score is None and not numeric:
        raise InputError(f"No column holds scores. The columns are: {', '.join(sheet.names)}.")
    if score is None:
        steady = [sheet.names[column] for column in numeric if not _varies(table, sheet.columns[column])]
        if 0 < len(steady) < len(numeric):
            log.warning(
                "Read as a matcher, though the same for all of a probe's candidates: %s. "
                "--format table:scores=A,B names the matchers.",
                ", ".join(map(repr, steady)),
            )
        return numeric
    for column in numeric:
        if column != score and _varies(table, sheet.columns[column]):
            name = sheet.names[column]
            raise InputError(
                f"The column {name!r} stands beside 'score', and may or may not be a matcher. Rename "
                f"one, or choose with --format table:scores=score or --format table:scores=score,{name}."
            )
    return [score]


def _holds_numbers(cells: pa.Array) -> bool:
    """One number is enough: a slip of the pen among scores must be reported, not make them a note."""
    if cells.type != pa.string():
        return is_score(cells.type) or bool(pa.types.is_decimal(cells.type))
    return has_numbers(cells) or all(map(is_score_text, cells.drop_null().unique().to_pylist()))


def _varies(table: Comparisons, cells: pa.Array) -> bool:
    comparable = not (pa.types.is_nested(cells.type) or cells.type == pa.null())
    return not comparable or bool(table.differing(cells).any())

"""TREC runs, `query Q0 document rank score tag`, and judgements, `query 0 document grade`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc

from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable
from streamfuse.connectors.files.tables.layout import Preview, Start, TextRows, headless
from streamfuse.connectors.files.tables.numbers import is_fraction, is_score_text
from streamfuse.plugin import LoadedFile

AFTER_TAG = re.compile(rb"(?m)^([ \t]*+(?:[^\s,;|]++[ \t]++){4}(?:\S++[ \t]++)\S++)[ \t]++\S.*")


class TrecReader(TextReader):
    """A TREC run. Queries are probes and documents are candidates."""

    name: ClassVar[str] = "trec"
    layout: ClassVar[str] = "lines of query, Q0, document, rank, score and tag"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        def fits(data: TextRows) -> bool:
            spaced = preview.separator == " "
            return len(data[0]) >= 6 and (not sure or all(_is_run(row, spaced) for row in data))

        return headless(fits, spaced=preview.separator == "\t" and sure)(preview)

    @classmethod
    def mend(cls, body: bytes) -> bytes:
        return AFTER_TAG.sub(rb"\1", body)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        cells.need_width(6)
        table, tags = ComparisonTable(cells.ids(0), cells.ids(2)), cells.ids(5)
        ranks, scores, distinct = cells.scores([3])[0], cells.scores([4])[0], tags.unique().to_pylist()
        counts = np.asarray(pc.value_counts(tags).field("counts"))
        if counts.max() > 1:
            lone = pc.is_in(tags, tags.unique().filter(counts == 1))
            cells.refuse(lone, 5, "no other line has the tag {}. Is it mistyped, or does an id hold a space?")
        # TREC's own files are called input.TAG. Elsewhere many runs share their toolkit's tag.
        if len(distinct) > 1 or distinct[0] in path.name.split("."):
            table.add_matchers(tags, scores, listed=True, ranks=ranks)
        else:
            table.add_matcher(matcher_name(path), scores, listed=True, ranks=ranks)
        return LoadedFile(table.batch())


def _is_run(row: Sequence[str], spaced: bool) -> bool:
    """The second column is usually Q0, but trec_eval takes any text there."""
    _, iteration, _, rank, score, tag = row[:6]
    fits = spaced and rank.isdecimal() and is_score_text(score) and tag[:1].isalpha()
    return fits or iteration.upper() == "Q0"


def are_judgements(data: TextRows) -> bool:
    return all(
        len(row) == 4 and (row[1] in ("0", "Q0") or is_fraction(row[1])) and re.fullmatch(r"-?\d+", row[3])
        for row in data
    )

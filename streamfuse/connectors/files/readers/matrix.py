"""A matrix in delimited text: one matcher's scores, with ids on both edges."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.batch.build import make_batch
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells, key
from streamfuse.connectors.files.tables.layout import Preview, Rows, Start
from streamfuse.connectors.files.tables.numbers import is_fraction, is_number, is_score_text
from streamfuse.errors import InputError
from streamfuse.plugin.reader import LoadedFile

# Headings of a list of comparisons. With numbers for ids, such a list has the shape of a narrow matrix.
LIST_HEADING = re.compile(r".*(score|similarity|distance)s?|rank|truth|label|(probe|candidate|gallery)(id)?")
NARROW = 8

# What marks a row of numbers as ids, apart from an empty corner.
CORNER = re.compile(r"((probe|query|gallery|candidate|subject|person|user|sample|name|index|id)s?)+|unnamed0")
SUMMARY = re.compile(r"(grand)?totals?|sum|mean|average|avg")

# Enough of a row to tell what it is.
GLANCE = 100


class MatrixReader(TextReader):
    """A matrix with ids on both edges, for one matcher that is named after the file."""

    name: ClassVar[str] = "matrix"
    layout: ClassVar[str] = "ids across the first row and down the first column, and scores between them"

    probes: Literal["rows", "columns"] = "rows"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        filled = [(number, row) for number, row in enumerate(preview.rows) if len(row) > 1]
        for place, (number, header) in enumerate(filled):
            body = [row for _, row in filled[place + 1 :]]
            if not body and any(preview.rows[number + 1 :]) and CORNER.fullmatch(key(header[0]) or "id"):
                body = [[row[0], ""] for row in preview.rows[number + 1 :] if row]  # not one score so far
            if not body or not body[0][0] or header[0].startswith("# "):
                continue
            width = max(map(len, body[:5]))
            # R, and anything separated by spaces, leaves out the corner.
            below_is_data = not sure or any(map(is_fraction, body[0][1:GLANCE]))
            if len(header) == width - 1 and header[0] and below_is_data:
                header = ["", *header]
            if len(header) < min(width, len(body[0])) or not _mostly_scores(body):
                continue
            if sure and _doubtful(header, body):
                return None
            above = preview.rows[number - 1] if number else []
            if len(above) == len(header) > 2 and all(above[1:]) and preview.separator != " ":
                raise InputError(
                    f"Lines {number} and {number + 1} could both be the ids of a matrix. Keep one."
                )
            return Start(number + 1, header)
        return None

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        across, down = cells.names[1:], cells.ids(0).to_pylist()
        if "" in across:
            raise InputError(f"Column {across.index('') + 2} has no id in the header.")
        scores = cells.scores(range(1, len(cells.names)))
        if _ends_in_summary(down, scores.T):
            raise cells.fault(len(down) - 1, 0, f"the row {down[-1]!r} sums up the others. Remove it.")
        if _ends_in_summary(across, scores):
            raise InputError(f"The column {across[-1]!r} sums up the others. Remove it.")
        if self.probes == "columns":
            return LoadedFile(make_batch(across, {matcher_name(path): scores}, gallery=down))
        return LoadedFile(make_batch(down, {matcher_name(path): scores.T}, gallery=across))


def _mostly_scores(body: Rows) -> bool:
    """Not all, since a wrong cell deserves a message of its own. But the first row must be no header."""
    cells = [cell for row in body[:5] for cell in row[1:GLANCE]]
    return any(map(is_score_text, body[0][1:GLANCE])) and 2 * sum(map(is_score_text, cells)) > len(cells)


def _doubtful(header: Sequence[str], body: Rows) -> bool:
    """Whether an edge may be scores rather than ids, or the whole a list of comparisons."""
    corner, across, down = header[0], header[1:GLANCE], [row[0] for row in body]
    if all(map(is_fraction, across)):
        return True
    if not corner:
        return False
    if is_number(corner) or any(map(is_fraction, [*across, *down])):
        return True
    if all(map(is_score_text, across)) and not CORNER.fullmatch(key(corner)):
        return True
    listed = any(LIST_HEADING.fullmatch(key(name)) for name in across)
    return len(header) <= NARROW and (listed or len(set(down)) < len(down))


def _ends_in_summary(ids: Sequence[str], rows: Floats) -> bool:
    """An id is opaque, so its name alone is no proof."""
    if len(ids) < 3 or not SUMMARY.fullmatch(key(ids[-1])):
        return False
    with np.errstate(all="ignore"):
        sums = np.nansum(rows[:-1], axis=0)
        means = sums / np.isfinite(rows[:-1]).sum(axis=0)
        return any(np.isclose(rows[-1], summary, rtol=0.02).mean() > 0.5 for summary in (sums, means))

"""TREC runs, `query Q0 document rank score tag`, and judgements, `query 0 document grade`."""

import re
from pathlib import Path
from typing import ClassVar

from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import Comparisons
from streamfuse.connectors.files.tables.layout import Preview, Rows, Start, headless
from streamfuse.plugin.reader import LoadedFile


class TrecReader(TextReader):
    """A TREC run. Queries are probes and documents are candidates; ranks are not read."""

    name: ClassVar[str] = "trec"
    layout: ClassVar[str] = "lines of query, Q0, document, rank, score and tag"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        def fits(data: Rows) -> bool:
            return len(data[0]) == 6 and (not sure or all(_is_run(row[1], row[3], row[5]) for row in data))

        return headless(fits, spaced=sure)(preview)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        cells.need_width(6)
        table, tags = Comparisons(cells.ids(0), cells.ids(2)), cells.ids(5)
        scores, distinct = cells.scores([4])[0], tags.unique().to_pylist()
        # TREC's own files are called input.TAG. Elsewhere many runs share their toolkit's tag.
        if len(distinct) > 1 or distinct[0] in path.name.split("."):
            table.add_matchers(tags, scores, ranked=True)
        else:
            table.add_matcher(matcher_name(path), scores, ranked=True)
        return LoadedFile(table.batch())


def _is_run(iteration: str, rank: str, tag: str) -> bool:
    return iteration.upper() == "Q0" or (iteration == "0" and rank.isdecimal() and tag[:1].isalpha())


def are_judgements(data: Rows) -> bool:
    return all(len(row) == 4 and row[1] in ("0", "Q0") and re.fullmatch(r"-?\d+", row[3]) for row in data)

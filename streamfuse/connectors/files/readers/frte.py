"""Candidate lists as written by NIST's FRTE (formerly FRVT) 1:N validation driver."""

import re
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable
from streamfuse.connectors.files.tables.layout import Preview, Start, headed
from streamfuse.plugin import LoadedFile

COLUMNS = ("searchId", "searchRetCode", "isAssigned", "templateId", "score")

# The first four cells of an unassigned row, then a gap where its id would be, and then its score.
UNNAMED = re.compile(rb"(?m)^(\S+ \d+ -?\d+ 0) +(?=-?[\d.]+(?: [01])? *$)(?<=  )")


class FrteReader(TextReader):
    """NIST FRTE candidate lists, for one matcher that is named after the file."""

    name: ClassVar[str] = "frte"
    layout: ClassVar[str] = "the header searchId candidateRank searchRetCode isAssigned templateId score"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        return headed(*([name] for name in COLUMNS))(preview)

    @classmethod
    def mend(cls, body: bytes) -> bytes:
        # Between spaces, the empty id of an unassigned row would vanish and shift the cells after it.
        return UNNAMED.sub(rb"\1 NA ", body)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        search, code, assigned, template, score = map(cells.need, COLUMNS)
        codes, flags = cells.scores([code])[0], cells.flags(assigned)
        cells.refuse(np.isnan(codes), code, "the return code is missing.")
        cells.refuse(flags.is_null(), assigned, "the cell is empty.")
        candidates = pc.if_else(flags, cells.ids(template, required=np.asarray(flags)), None)
        table = ComparisonTable(cells.ids(search), candidates)
        table.agreed(cells, code, pa.array(codes))
        rank = cells.find("candidateRank")
        ranks = cells.lines.astype(np.float64) if rank is None else cells.scores([rank])[0]
        table.add_matcher(matcher_name(path), cells.scores([score])[0], codes == 0, listed=True, ranks=ranks)
        return LoadedFile(table.batch())

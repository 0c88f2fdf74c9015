"""Candidate lists as written by NIST's FRTE (formerly FRVT) 1:N validation driver."""

import re
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.connectors.files.comparisons import Comparisons
from streamfuse.connectors.files.files import matcher_name
from streamfuse.connectors.files.text.layout import Sample, Start, headed
from streamfuse.connectors.files.text.reader import TextReader
from streamfuse.connectors.files.text.sheet import Sheet

COLUMNS = ("searchId", "searchRetCode", "isAssigned", "templateId", "score")

# The first four cells of an unassigned row, then a gap where its id would be, and then its score.
UNNAMED = re.compile(rb"(?m)^(\S+ \d+ -?\d+ 0) +(?=-?[\d.]+(?: [01])? *$)(?<=  )")


class FrteReader(TextReader):
    """NIST FRTE candidate lists, for one matcher that is named after the file."""

    name: ClassVar[str] = "frte"
    layout: ClassVar[str] = "the header searchId candidateRank searchRetCode isAssigned templateId score"

    @classmethod
    def locate(cls, sample: Sample, sure: bool) -> Start | None:
        return headed(*([name] for name in COLUMNS))(sample)

    @classmethod
    def mend(cls, body: bytes) -> bytes:
        # Between spaces, the empty id of an unassigned row would vanish and shift the cells after it.
        return UNNAMED.sub(rb"\1 NA ", body)

    def batch(self, sheet: Sheet, path: Path) -> pa.RecordBatch:
        search, code, assigned, template, score = map(sheet.need, COLUMNS)
        codes, flags = sheet.scores([code])[0], sheet.flags(assigned)
        sheet.refuse(np.isnan(codes), code, "the return code is missing.")
        sheet.refuse(flags.is_null(), assigned, "the cell is empty.")
        candidates = pc.if_else(flags, sheet.ids(template, required=np.asarray(flags)), None)
        table = Comparisons(sheet.ids(search), candidates)
        table.agreed(sheet, code, pa.array(codes))
        table.add_matcher(matcher_name(path), sheet.scores([score])[0], codes == 0, ranked=True)
        return table.batch()

"""Verification trials: `true_id claimed_id score...`, as in the XM2VTS score sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Floats
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import Comparisons, check_matcher_count, encode
from streamfuse.connectors.files.tables.layout import Preview, Rows, Start, headless
from streamfuse.connectors.files.tables.numbers import is_fraction, is_score_text
from streamfuse.errors import InputError
from streamfuse.plugin.reader import LoadedFile


class TrialsReader(TextReader):
    """Verification trials without a header: the true id, the claimed id, then a score from each matcher."""

    name: ClassVar[str] = "trials"
    layout: ClassVar[str] = "lines of true id, claimed id and one or more scores"

    matchers: str | None = None

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        def fits(data: Rows) -> bool:
            if len(data[0]) < 3 or not all(map(is_score_text, data[0][2:])):
                return False
            return not sure or _can_only_be_trials(data)

        return headless(fits, spaced=sure)(preview)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        count = len(cells.names) - 2
        check_matcher_count(count)
        names = self.matchers.split(",") if self.matchers else [f"score{n + 1}" for n in range(count)]
        if len(set(names)) != count or len(names) != count:
            raise InputError(f"There are {count} columns of scores, so {count} different names are needed.")
        scores = dict(zip(names, cells.scores(range(2, count + 2)), strict=True))
        return LoadedFile(trial_batch(cells.ids(0), cells.ids(1), scores))


def _can_only_be_trials(data: Rows) -> bool:
    """Not Bob's columns, a bare matrix, or probes and candidates, where no pair would come twice."""
    pairs = [(row[0], row[1]) for row in data]
    return (
        len(data[0]) > 3
        and any(is_fraction(row[-2]) for row in data)
        and not any(is_fraction(cell) for pair in pairs for cell in pair)
        and (len(set(pairs)) < len(pairs) or any(true == claimed for true, claimed in pairs))
    )


def trial_batch(
    true: pa.Array, claimed: pa.Array, scores: Mapping[str, Floats], labels: Sequence[pa.Array] = ()
) -> pa.RecordBatch:
    """A probe for each trial, with the claimed id as its only candidate.

    Its id is TRUE:CLAIMED:N for the Nth such trial, so other matchers' files line up in any order of pairs.
    """
    pairs = pc.binary_join_element_wise(true, claimed, *labels, ":")
    codes, _ = encode(pairs)
    order = np.argsort(codes, kind="stable")
    repeat = np.empty_like(codes)
    repeat[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order]) + 1
    table = Comparisons(pc.binary_join_element_wise(pairs, pa.array(repeat).cast(pa.string()), ":"), claimed)
    table.add("truth", true)
    for name, own in scores.items():
        table.add_matcher(name, own, ranked=True)
    return table.batch()

"""Score files of Idiap's Bob toolkit: four columns, five columns, or CSV."""

from pathlib import Path
from typing import ClassVar

import pyarrow.compute as pc

from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.readers.trec import are_judgements
from streamfuse.connectors.files.readers.trials import trial_batch
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable
from streamfuse.connectors.files.tables.layout import Preview, Start, TextRows, headed, headless
from streamfuse.connectors.files.tables.numbers import is_score_text
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile

CLAIMED, REAL = "bio_ref_subject_id", "probe_subject_id"

# The probe's label has had three names.
LABELS = ("probe_template_id", "probe_reference_id", "probe_key")


class BobReader(TextReader):
    """Bob's score files, for one matcher that is named after the file."""

    name: ClassVar[str] = "bob"
    layout: ClassVar[str] = "lines of claimed id, (model,) real id, label and score, or Bob's CSV header"

    # Whether each line is a probe of its own. By default, it is where labels do not tell probes apart.
    trials: bool | None = None

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        def fits(data: TextRows) -> bool:
            if len(data[0]) not in (4, 5) or not is_score_text(data[0][-1]):
                return False
            return not sure or (_can_only_be_bob(data) and not are_judgements(data))

        return headed([CLAIMED], [REAL], ["score"])(preview) or headless(fits, spaced=sure)(preview)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        if any(cells.names):
            found = [column for column in map(cells.find, LABELS) if column is not None]
            claimed, real, score = map(cells.need, (CLAIMED, REAL, "score"))
            label = found[0] if found else real
        else:
            width = cells.need_width(4, 5)
            claimed, real, label, score = 0, width - 3, width - 2, width - 1
        name, scores = matcher_name(path), cells.scores([score])[0]
        candidates, people, labels = cells.ids(claimed), cells.ids(real), cells.ids(label)
        table = ComparisonTable(labels, candidates)
        if self.trials is None and not pc.is_in(people, table.candidates).true_count:
            raise InputError(
                "It has the columns of a Bob score file, but no real id is among the claimed ids. "
                "If it is one, add --format bob:trials=true or bob:trials=false. If not, it needs a header."
            )
        repeated = len(table.probes) == 1 and len(table.candidates) < len(scores)
        # A few labels with two people are slips, which `agreed` points out.
        shared = len(labels.filter(table.differing(people)).unique())
        unlabelled = label == real or repeated or 2 * shared >= len(table.probes)
        if unlabelled if self.trials is None else self.trials:
            return LoadedFile(trial_batch(people, candidates, {name: scores}, [labels]))
        truth = table.agreed(cells, real, people)
        enrolled = pc.is_in(truth, table.candidates)
        table.add("truth", pc.if_else(enrolled, truth, None))
        table.add("enrolled", enrolled)
        table.add_matcher(name, scores)
        return LoadedFile(table.batch())


def _can_only_be_bob(data: TextRows) -> bool:
    """A label that is a number could be another matcher's score."""
    return not any(is_score_text(row[-2]) for row in data)

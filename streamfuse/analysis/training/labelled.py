"""One pass over the training input: every comparison, and whether it is with a mate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Keys
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError
from streamfuse.scoring.checks.spelling import Mates as Mates
from streamfuse.scoring.comparisons import Comparisons, all_comparisons
from streamfuse.scoring.kernels.ids import id_keys, scrambled
from streamfuse.scoring.plan import Plan


@dataclass(frozen=True)
class Labelled:
    trials: Comparisons
    mated: Bools  # probes: known to have a mate
    unenrolled: Bools  # probes: known to have none
    is_mate: Bools  # probes x candidates
    tickets: Keys  # probes: for sampling


@dataclass(frozen=True)
class TrainingSet:
    """`batches` is called once for each pass. `mates` names them where a probe can have several."""

    batches: Callable[[], Iterable[pa.RecordBatch]]
    mates: Mates | None = None

    def read(self, plan: Plan) -> Iterator[Labelled]:
        first = labels = mated = found = 0
        for batch in self.batches():
            for trials in all_comparisons(batch, plan):
                rows = trials.block.span.start + trials.probes
                part = self._label(trials, probe_columns(batch.slice(rows[0], len(rows))), first + rows[0])
                labels += int((part.mated | part.unenrolled).sum())
                mated, found = mated + int(part.mated.sum()), found + int(part.is_mate.sum())
                yield part
            first += len(batch)
        if not labels:
            raise InputError(
                "Fitting needs labelled probes, and the input has none. Give it a truth column, "
                "--truth FILE, or --truth same-id where a probe's mate has the probe's own id."
            )
        if mated and not found:
            raise InputError("No mate is among the candidates. Check that the labels use the gallery's ids.")

    def _label(self, trials: Comparisons, probes: dict[str, pa.Array], first: int) -> Labelled:
        candidates = trials.block.columns.pool.keys[trials.refs]
        truth = id_keys(probes["truth"])
        mated = truth != 0
        is_mate = (candidates == truth[:, None]) & mated[:, None]
        if self.mates is not None:
            for row, probe in enumerate(probes["probe_id"].to_pylist()):
                if own := self.mates.get(probe):
                    mated[row] = True
                    is_mate[row] |= np.isin(candidates[row], id_keys(pa.array(list(own), pa.string())))
        unenrolled = ~np.asarray(probes["enrolled"].fill_null(True)) & ~mated
        tickets = scrambled(np.arange(first, first + len(truth), dtype=np.uint64))
        return Labelled(trials, mated, unenrolled, is_mate, tickets)

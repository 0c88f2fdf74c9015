"""The probes that a drill replays, with their labels kept apart."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pyarrow as pa

from streamfuse.analysis.training.labelled import Mates
from streamfuse.arrays import Bools
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError, SettingsError, suggest
from streamfuse.monitor.input_checks import checked
from streamfuse.scoring.checks.spelling import as_spelled
from streamfuse.scoring.context import segments_of
from streamfuse.scoring.plan import Plan

MAX_BYTES = 2**28
# A shorter input is repeated, so that a fault has time to be named and its matcher to return.
FEWEST_PROBES = 300
FEWEST_DISTINCT = 30


class Sample:
    """The input up to the `limit`th target: a probe of `segment`, or without one any probe.

    Other segments' probes stay in their places, since the rules weigh a segment against the whole stream.
    """

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        plan: Plan,
        limit: int,
        mates: Mates | None,
        segment: str | None,
    ) -> None:
        if segment is not None and plan.by is None:
            raise SettingsError("To break one segment, name the column that makes segments with --by.")
        self._by, self.segment = plan.by, segment
        kept = self._gather(checked(batches, plan, mates), limit)
        self.distinct = sum(int(self.targets_in(batch).sum()) for batch in kept)
        if self.distinct < FEWEST_DISTINCT:
            raise InputError(self._shortage(kept))
        kept *= -(-FEWEST_PROBES // self.distinct)
        self.batches = _merged(batch.drop_columns(_label_columns(batch)) for batch in kept)
        self.targets = np.concatenate([self.targets_in(batch) for batch in kept])
        mates = as_spelled(mates, plan.ids)
        self.mates = [own for batch in kept for own in _mates(batch, mates)]
        enrolled = (own for batch in kept for own in probe_columns(batch)["enrolled"].to_pylist())
        self.strangers = [own is False for own in enrolled]

    def __len__(self) -> int:
        return len(self.targets)

    def targets_in(self, batch: pa.RecordBatch) -> Bools:
        if self.segment is None:
            return np.ones(len(batch), bool)
        names, places = segments_of(batch, self._by)
        return np.array([name == self.segment for name in names])[places]

    def targets_among(self, probes: int) -> int:
        """How many of the first probes are targets, if the sample is played again and again."""
        rounds, rest = divmod(probes, len(self))
        return int(rounds * self.targets.sum() + self.targets[:rest].sum())

    def _gather(self, batches: Iterable[pa.RecordBatch], limit: int) -> list[pa.RecordBatch]:
        kept, room = [], MAX_BYTES
        for batch in filter(len, batches):
            each, counts = max(batch.nbytes // len(batch), 1), self.targets_in(batch).cumsum()
            size = min(int(np.searchsorted(counts, limit)) + 1, len(batch), room // each)
            if size:
                kept.append(batch[:size])
                limit, room = limit - int(counts[size - 1]), room - each * size
            if not limit or room < each:
                break
        return kept

    def _shortage(self, kept: list[pa.RecordBatch]) -> str:
        of = "" if self.segment is None else f" with {self._by} {self.segment!r}"
        message = f"A drill needs at least {FEWEST_DISTINCT} probes{of}. The input has {self.distinct}."
        if self.segment is None or self.distinct:
            return message
        names = dict.fromkeys(name for batch in kept for name in segments_of(batch, self._by)[0] if name)
        return f"{message} {suggest(self.segment, list(names))}"


def _merged(batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """As few batches as their schemas allow, so that batch size changes nothing."""
    alike = groupby(batches, key=lambda batch: batch.schema.serialize().to_pybytes())
    return [pa.concat_batches(list(group)) for _, group in alike]


def _label_columns(batch: pa.RecordBatch) -> list[str]:
    return [name for name in ("truth", "enrolled") if name in batch.schema.names]


def _mates(batch: pa.RecordBatch, mates: Mates | None) -> list[set[str]]:
    columns = probe_columns(batch)
    if mates is not None:
        return [set(mates.get(probe, ())) for probe in columns["probe_id"].to_pylist()]
    return [{truth} if truth else set() for truth in columns["truth"].to_pylist()]

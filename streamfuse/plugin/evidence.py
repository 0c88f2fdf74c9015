"""The little that the monitor learns of each probe. Its size does not grow with the gallery."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys

EVIDENCE_DEPTH = 20
BEST_CONTENDERS, CONTENDERS = 8, 16


class Status(IntEnum):
    """What one matcher did with one probe."""

    SCORED = 0
    FALLBACK = 1  # scored, but the normalizer could not fit the row
    EMPTY = 2  # answered with an empty shortlist
    FAILED = 3  # a null cell, or no valid score
    LATE = 4  # not in the batch, or not in time for the join


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Consecutive probes of a stream. Arrays are probes x matchers unless marked.

    Scores are raw, with distances negated. An undefined score is NaN. Ids are 64-bit hashes that are
    the same in every batch and process, with 0 for none.
    """

    matchers: tuple[str, ...]
    shadow: Bools  # matchers: scored and monitored, but never counted
    segments: tuple[str | None, ...]  # the first is None, the whole stream
    sequence: Ints  # probes
    segment: Ints  # probes: a place in `segments`; 0 for a probe that is in the whole stream alone
    time: AnyArray  # probes: datetime64[us], NaT if none was given
    context: Mapping[str, AnyArray]  # probes, for each column that a method asked for
    clues: Mapping[str, Any]  # internal: probes, for the input checks

    status: AnyArray  # of Status
    dense: Bools  # whether the scores cover a whole gallery, not a shortlist
    count: Ints  # valid scores, one per candidate
    invalid: Ints  # failed comparisons
    mean: Floats
    std: Floats
    min: Floats
    min_id: Keys
    top_scores: Floats  # probes x matchers x 20, best first, ties by id
    top_ids: Keys  # probes x matchers x 20
    top_wscore: Floats
    lacks: Bools  # probes x matchers x matchers: one's dense row has no score for the other's top id

    truth: Keys  # probes: the mate, if known
    unenrolled: Bools  # probes: known to have no mate
    mate_score: Floats
    impostor_sample: Floats  # probes x draws x matchers: random non-mates of labelled probes, if dense

    # The fusion and its outcome.
    quarantined: Bools
    winner: Keys  # probes
    winner_score: Floats  # probes: fused
    has_threshold: Bools  # probes: a decision threshold was in force
    rejected: Bools  # probes: the winner fell short of it
    # The winner had that matcher not counted or, if it is in shadow, had it counted. It is `winner` for one
    # that gave no answer, is in quarantine, or is in shadow and unknown to a trained fuser.
    other_winner: Keys
    # Only where the fuser is a learner: the 8 best candidates in order, then the best and second best of each
    # matcher that counts, without repeats. The mate is among them only on its merits.
    contender_ids: Keys  # probes x 16
    contender_scores: Floats  # probes x matchers x 16
    contender_fused: Floats  # probes x 8

    @property
    def answered(self) -> Bools:
        """Where the matcher gave at least one valid score."""
        return self.count > 0

    @property
    def counted(self) -> Bools:
        """Where the matcher took part in the fusion."""
        return self.answered & ~self.quarantined & ~self.shadow

    @property
    def gallery(self) -> Ints:
        """For each probe, the size of the largest gallery that counted, or 0 if only shortlists did."""
        return np.asarray(((self.count + self.invalid) * (self.dense & self.counted)).max(axis=1))

    def first(self, size: int) -> "Evidence":
        """The evidence of the first probes."""
        if size >= len(self.sequence):
            return self
        arrays = {
            name: value[:size]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and name != "shadow"
        }
        tables = {
            table: {name: values[:size] for name, values in getattr(self, table).items()}
            for table in ("context", "clues")
        }
        return replace(self, **arrays, **tables)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Labels that came, or changed, after their probes were scored, in order of arrival.

    Each row says what the label was and what it is now, beside the answer that the probe got.
    Arrays have one entry per label unless marked; ids are as in `Evidence`.
    """

    matchers: tuple[str, ...]
    shadow: Bools  # matchers
    segments: tuple[str | None, ...]
    latest: int  # the stream's last sequence so far
    sequence: Ints
    segment: Ints
    old_truth: Keys
    truth: Keys
    old_unenrolled: Bools
    unenrolled: Bools
    winner: Keys
    other_winner: Keys  # labels x matchers
    present: Bools  # labels x matchers: false if the probe came before the matcher, or before its reset
    top_id: Keys  # labels x matchers
    top_wscore: Floats  # labels x matchers
    counted: Bools  # labels x matchers


def is_mate(ids: Keys, truth: Keys) -> Bools:
    return np.asarray((ids == truth) & (truth != 0))

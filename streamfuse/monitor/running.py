"""The monitor's statistics as a learner gets them. Only those whose every bit is the same in any batches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.arrays import Ints
from streamfuse.plugin import RunningStatistics, State, Status


def running_statistics(
    scores: State, labelled: Ints, right: Ints, segments: Sequence[str | None]
) -> RunningStatistics:
    """`scores` is the state of `ScoreStatistics`. Arrays are segments x matchers."""

    def of_row(row: int) -> RunningStatistics:
        own = {name: values[row] for name, values in scores.items()}
        statuses, count = own["statuses"].astype(np.float64), own["count"]
        defined = np.where(count > 0, 1.0, np.nan)
        return RunningStatistics(
            probes=statuses.sum(axis=1),
            answered=statuses[:, Status.SCORED] + statuses[:, Status.FALLBACK],
            count=count.copy(),
            mean=own["mean"] * defined,
            std=np.sqrt(own["squares"] / (count * defined)),
            min=own["low"] * defined,
            max=own["high"] * defined,
            rank1=right[row] / np.where(labelled[row] > 0, labelled[row], np.nan),
        )

    return replace(of_row(0), _segments=lambda: {name: of_row(n) for n, name in enumerate(segments) if name})

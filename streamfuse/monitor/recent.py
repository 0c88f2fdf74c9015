"""Figures of the last thousand probes or so, of the stream and of each segment."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import Floats, Ints, frozen
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, Labels, State, Status
from streamfuse.plugin.evidence import is_mate
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.kernels.compiled import kernel

# The window moves a block at a time, so it holds 751 to 1,000 probes.
BLOCKS, BLOCK = 4, 250
OF_STREAM = ("labelled", "right", "probes", "answered", "decided", "matches")
OF_MATCHER = ("labelled", "right", "probes", "answered", "failed", "late", "agreed", "top_score")


class Recent(Statistic):
    name = "recent"
    axes: ClassVar[Mapping[str, Axes]] = {
        "seen": ("segment",),
        "stream": ("segment",),
        "matchers": ("segment", "matcher"),
    }

    def start(self, matchers: tuple[str, ...]) -> State:
        return {
            "seen": np.zeros(1, np.int64),
            "stream": np.zeros((1, 1, BLOCKS, len(OF_STREAM))),
            "matchers": np.zeros((1, len(matchers), BLOCKS, len(OF_MATCHER))),
        }

    def observe(self, evidence: Evidence, state: State) -> None:
        truth, winner, leaders = evidence.truth[:, None], evidence.winner[:, None], evidence.top_ids[:, :, 0]
        decided = np.reshape(evidence.has_threshold, (-1, 1))
        matches = decided & (winner != 0) & ~evidence.rejected[:, None]
        stream = _table(winner.shape, truth != 0, is_mate(winner, truth), 1, winner != 0, decided, matches)
        matchers = _table(
            leaders.shape,
            truth != 0,
            is_mate(leaders, truth),
            1,
            evidence.answered,
            evidence.status == Status.FAILED,
            evidence.status == Status.LATE,
            is_mate(leaders, winner),
            np.where(evidence.answered, evidence.top_scores[:, :, 0], 0.0),
        )
        _add(frozen(evidence.segment), 1, stream, matchers, state["seen"], state["stream"], state["matchers"])

    def relabel(self, labels: Labels, state: State) -> None:
        """A probe's first label counts when it arrives. Corrections reach the lifetime figures alone."""
        truth = np.where(labels.old_truth == 0, labels.truth, 0)[:, None]
        stream = _table(truth.shape, truth != 0, is_mate(labels.winner[:, None], truth))
        matchers = _table(labels.top_id.shape, (truth != 0) & labels.present, is_mate(labels.top_id, truth))
        _add(frozen(labels.segment), 0, stream, matchers, state["seen"], state["stream"], state["matchers"])

    def figures(self, state: State, segment: int) -> dict[str, Any]:
        own = dict(zip(OF_STREAM, state["stream"][segment, 0].sum(axis=0).tolist(), strict=True))
        return {
            "recent": {
                "probes": int(own["probes"]),
                "labelled": int(own["labelled"]),
                "rank1": _ratio(own["right"], own["labelled"]),
                "answered": _ratio(own["answered"], own["probes"]),
                "match_rate": _ratio(own["matches"], own["decided"]),
            }
        }

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        own = dict(zip(OF_MATCHER, state["matchers"][segment, matcher].sum(axis=0).tolist(), strict=True))
        return {
            "recent": {
                "rank1": _ratio(own["right"], own["labelled"]),
                **{name: _ratio(own[name], own["probes"]) for name in ("answered", "failed", "late")},
                "agreed": _ratio(own["agreed"], own["answered"]),
                "top_score": _ratio(sign * own["top_score"], own["answered"]),
            }
        }


def _table(shape: tuple[int, ...], *columns: Any) -> Floats:
    table = np.empty((len(columns), *shape))
    for place, column in enumerate(columns):
        table[place] = column
    return table


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@kernel
def _add(
    segments: Ints,
    step: int,
    of_stream: Floats,
    of_matchers: Floats,
    seen: Ints,
    stream: Floats,
    matchers: Floats,
) -> None:
    """Each row moves its windows on by `step` probes."""
    for probe in range(len(segments)):
        for row in range(0, segments[probe] + 1, max(segments[probe], 1)):  # the whole, and its segment
            begins = step and seen[row] % BLOCK == 0
            seen[row] += step
            block = max(seen[row] - 1, 0) // BLOCK % BLOCKS
            for values, totals in ((of_stream, stream), (of_matchers, matchers)):
                for subject in range(values.shape[2]):
                    if begins:
                        totals[row, subject, block] = 0.0
                    for figure in range(len(values)):
                        totals[row, subject, block, figure] += values[figure, probe, subject]

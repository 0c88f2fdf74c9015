"""Rank-1 accuracy on the probes whose mate is known. A matcher that failed on one got it wrong."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Ints, Keys
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, Labels, State
from streamfuse.plugin.evidence import is_mate
from streamfuse.plugin.observer import Axes

OF_STREAM = ("probes", "unenrolled", "labelled", "right")
OF_MATCHER = ("matcher_labelled", "matcher_right", "only_matcher_right", "only_fusion_right")


class Accuracy(Statistic):
    name = "accuracy"
    axes: ClassVar[Mapping[str, Axes]] = {
        **dict.fromkeys(OF_STREAM, ("segment",)),
        **dict.fromkeys(OF_MATCHER, ("segment", "matcher")),
    }

    def start(self, matchers: tuple[str, ...]) -> State:
        return {
            **{name: np.zeros(1, np.int64) for name in OF_STREAM},
            **{name: np.zeros((1, len(matchers)), np.int64) for name in OF_MATCHER},
        }

    def observe(self, evidence: Evidence, state: State) -> None:
        add_up(state["probes"], evidence.segment, np.ones(len(evidence.segment), bool))
        add_up(state["unenrolled"], evidence.segment, evidence.unenrolled)
        if evidence.truth.any():
            everyone = np.ones(evidence.count.shape, bool)
            _count(state, evidence, evidence.truth, evidence.top_ids[:, :, 0], everyone, +1)

    def relabel(self, labels: Labels, state: State) -> None:
        add_up(state["unenrolled"], labels.segment, labels.unenrolled.astype(int) - labels.old_unenrolled)
        _count(state, labels, labels.old_truth, labels.top_id, labels.present, -1)
        _count(state, labels, labels.truth, labels.top_id, labels.present, +1)

    def figures(self, state: State, segment: int) -> dict[str, Any]:
        probes, unenrolled, labelled, right = (int(state[name][segment]) for name in OF_STREAM)
        return {
            "probes": probes,
            "labelled": labelled,
            "unenrolled": unenrolled,
            "rank1": right / labelled if labelled else None,
        }

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        labelled, right, won, lost = (int(state[name][segment, matcher]) for name in OF_MATCHER)
        # McNemar's test: only probes that one got right and the other wrong tell the two apart.
        better = won - lost > 2 * max(won + lost, 0) ** 0.5
        return {"rank1": right / labelled if labelled else None, "better_alone": better if labelled else None}


def add_up(totals: Ints, segment: Ints, counts: AnyArray, times: int = 1) -> None:
    """Adds each probe's counts to its segment's totals, and to the whole stream's."""
    whole = totals[0] + times * counts.sum(axis=0)
    if segment.any():
        np.add.at(totals, segment, times * counts.astype(np.int64))
    totals[0] = whole


def _count(
    state: State, probes: Evidence | Labels, truth: Keys, leaders: Keys, present: Bools, times: int
) -> None:
    fused, alone = is_mate(probes.winner, truth), is_mate(leaders, truth[:, None])
    counts = {
        "labelled": truth != 0,
        "right": fused,
        "matcher_labelled": (truth != 0)[:, None] & present,
        "matcher_right": alone,
        "only_matcher_right": alone & ~fused[:, None],
        "only_fusion_right": fused[:, None] & present & ~alone,
    }
    for name, flags in counts.items():
        add_up(state[name], probes.segment, flags, times)

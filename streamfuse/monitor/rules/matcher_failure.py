"""Names a broken matcher, with labels or without. The statistics are in `streamfuse.monitor.jury`."""

import math
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import Field

from streamfuse.arrays import frozen
from streamfuse.monitor.jury import records
from streamfuse.monitor.jury.records import Cause, Jury, Probes
from streamfuse.monitor.jury.watch import watch
from streamfuse.monitor.rules import wording
from streamfuse.plugin import Alert, AlertRule, Evidence, Labels, State, Status
from streamfuse.plugin.evidence import EVIDENCE_DEPTH

FEWEST_FOR_ESTIMATE = 30


class MatcherFailureRule(AlertRule):
    """A matcher does no better than chance at finding the candidates that the others, or the labels, name.

    It also fails if it is often sure of another candidate, keeps giving one answer, or gives none. When
    matchers disagree and nothing shows which is wrong, the rule raises `matcher_conflict` instead.
    """

    name = "matcher_failure"
    also_raises = ("matcher_conflict",)
    quarantines = True

    false_alarms: float = Field(
        1e-7,
        ge=1e-30,
        le=1e-2,
        description="the budget of false alarms per probe, for each test of a matcher",
    )
    weakest: float = Field(
        0.4, ge=0.01, le=0.9, description="the rank-1 accuracy down to which the budget holds from the start"
    )

    def start(self, matchers: tuple[str, ...]) -> State:
        return records.start(len(matchers))

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        probes = Probes(*[frozen(getattr(evidence, field)) for field in Probes._fields])
        return self._watch(evidence.matchers, probes, state, -1)

    def rehearsal(self, evidence: Evidence, state: State) -> Callable[[], bool]:
        probes = Probes(*[frozen(getattr(evidence, field)) for field in Probes._fields])
        jury = self._jury(state)
        return lambda: watch(jury, probes, 0, -1) == 0

    def relabel(self, labels: Labels, state: State) -> Iterator[Alert]:
        """A late label is tried against each matcher's leader, as a list of one. A correction is not."""
        new = (labels.old_truth == 0) & (labels.truth != 0)
        leaders = labels.top_id[new]
        top_ids = np.zeros((*leaders.shape, EVIDENCE_DEPTH), np.uint64)
        top_ids[:, :, 0] = leaders
        nothing = np.zeros(leaders.shape)
        probes = Probes(
            sequence=labels.sequence[new],
            status=np.where(leaders != 0, Status.SCORED, Status.FAILED).astype(np.int8),
            dense=nothing.astype(bool),
            count=(leaders != 0).astype(np.int64),
            min=nothing,
            min_id=leaders,
            top_scores=np.zeros(top_ids.shape),
            top_ids=top_ids,
            lacks=np.zeros((*leaders.shape, leaders.shape[1]), bool),
            truth=labels.truth[new],
            unenrolled=np.zeros(len(leaders), bool),
        )
        return self._watch(labels.matchers, Probes(*map(frozen, probes)), state, labels.latest)

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        jury = self._jury(state)
        suspicion = np.log(jury.tests["level"][:, : records.ALONE].max(axis=1)) / math.log(jury.limit)
        return {
            "conflict": bool(jury.stream[0]["conflict"]),
            "matchers": {
                name: {
                    "cause": Cause(matcher["cause"]).name.lower() if matcher["cause"] else None,
                    "suspicion": float(suspicion[number]),
                    **_estimate(float(matcher["right"]), float(matcher["judged"])),
                }
                for number, (name, matcher) in enumerate(zip(matchers, jury.matchers, strict=True))
            },
        }

    def _jury(self, state: State) -> Jury:
        return records.open_jury(state, 1 / self.false_alarms, self.weakest)

    def _watch(self, names: tuple[str, ...], probes: Probes, state: State, latest: int) -> Iterator[Alert]:
        jury, row = self._jury(state), -1
        while (row := watch(jury, probes, row + 1, latest)) < len(probes.sequence):
            sequence = max(latest, int(probes.sequence[row]))
            for number in np.flatnonzero(jury.matchers["changed"]):
                yield from wording.failure_alerts(jury, int(number), names[number], sequence)
            if jury.stream[0]["conflict_changed"]:
                yield wording.conflict_alert(jury, names, sequence)


def _estimate(right: float, judged: float) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    if judged < FEWEST_FOR_ESTIMATE:
        return {"estimated_rank1": None, "estimated_rank1_interval": None}
    share, pull = min(right / judged, 1.0), NormalDist().inv_cdf(0.975) ** 2 / judged
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    interval = [max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0)]
    return {"estimated_rank1": share, "estimated_rank1_interval": interval}

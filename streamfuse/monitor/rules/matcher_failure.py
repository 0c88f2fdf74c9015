"""Names a broken matcher, with labels or without. The detector is in `streamfuse.monitor.kernels.failure`."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from streamfuse.arrays import frozen
from streamfuse.monitor.kernels import cusum
from streamfuse.monitor.kernels.consensus import Probes, make_scratch
from streamfuse.monitor.kernels.counters import Counters, start_counters
from streamfuse.monitor.kernels.diagnosis import CONFLICT, TESTS, VERDICTS, Findings, start_findings
from streamfuse.monitor.kernels.expectation import Expectation, start_expectation
from streamfuse.monitor.kernels.failure import Detector, History, start_history, watch
from streamfuse.monitor.kernels.traffic import Traffic, start_traffic
from streamfuse.monitor.rules import wording
from streamfuse.plugin import Alert, AlertRule, Evidence, Labels, State, Status
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.plugin.observer import Axes

PARTS = (Counters, Traffic, Expectation, History, Findings)
FIELDS = (*cusum.FIELDS, *(field for part in PARTS for field in part._fields), "began")


class MatcherFailureRule(AlertRule):
    """A matcher does no better than chance at finding the candidates that the others, or the labels, name.

    It also fails if it is often sure of another candidate, keeps giving one answer, or gives none. When
    matchers disagree and nothing shows which is wrong, the rule raises `matcher_conflict` instead.
    """

    name = "matcher_failure"
    also_raises = ("matcher_conflict",)
    quarantines = True
    axes: ClassVar[dict[str, Axes]] = {
        **dict.fromkeys(FIELDS, ("segment", "matcher")),
        **dict.fromkeys(("ranks", "chance"), ("matcher",)),
        "conflict": ("segment",),
    }
    adjustable = ("false_alarms", "weakest")

    false_alarms: float = Field(
        1e-7,
        ge=1e-30,
        le=1e-2,
        description="the budget of false alarms per probe, for each test of a matcher",
    )
    weakest: float = Field(
        0.4,
        ge=0.01,
        le=0.9,
        description="the rank-1 accuracy that a matcher is taken to have until it is known",
    )

    def start(self, matchers: tuple[str, ...]) -> State:
        size = len(matchers)
        state = cusum.start_cusum(size, len(TESTS))
        for start in (start_counters, start_traffic, start_expectation, start_history, start_findings):
            state |= start(size)
        # What has been announced: the onset of each open alert, and whether a conflict is open.
        return state | {"began": np.full((1, size), -1), "conflict": np.zeros(1, bool)}

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        return self._watch(evidence, vars(evidence), state, -1)

    def rehearsal(self, evidence: Evidence, state: State) -> Callable[[], bool]:
        detector, probes = self._open(vars(evidence), state, -1)
        return lambda: watch(detector, probes, 0) == 0

    def relabel(self, labels: Labels, state: State) -> Iterator[Alert]:
        """A late label is tried against each matcher's leader, as a list of one. A correction is not."""
        new = (labels.old_truth == 0) & (labels.truth != 0)
        leaders = np.where(labels.present, labels.top_id, 0)[new]
        top_ids = np.zeros((*leaders.shape, EVIDENCE_DEPTH), np.uint64)
        top_ids[:, :, 0] = leaders
        arrays = {
            **{name: getattr(labels, name)[new] for name in ("sequence", "segment", "truth")},
            "shadow": labels.shadow,
            "status": np.where(leaders != 0, Status.SCORED, Status.FAILED).astype(np.int8),
            "dense": np.zeros(leaders.shape, bool),
            "count": (leaders != 0).astype(np.int64),
            "min": np.ones(leaders.shape),
            "min_id": np.zeros_like(leaders),
            "top_scores": np.ones(top_ids.shape),
            "top_ids": top_ids,
            "lacks": np.zeros((*leaders.shape, leaders.shape[1]), bool),
        }
        return self._watch(labels, arrays, state, labels.latest)

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        sums = cusum.open_cusum(state, self.false_alarms)
        return {
            "conflict": bool(state["conflict"][0]),
            "matchers": {
                name: {
                    "cause": VERDICTS[verdict] if verdict > CONFLICT else None,
                    "suspicion": min(float(level.max()) / sums.limit, 1.0),
                }
                for name, verdict, level in zip(matchers, state["verdict"][0], sums.level[0], strict=True)
            },
        }

    def _open(self, arrays: State, state: State, latest: int) -> tuple[Detector, Probes]:
        fields: Any = [frozen(np.ascontiguousarray(arrays[field])) for field in Probes._fields]
        parts: Any = [part(*(state[field] for field in part._fields)) for part in PARTS]
        parts += [make_scratch(len(arrays["shadow"])), self.weakest, latest]
        return Detector(cusum.open_cusum(state, self.false_alarms), *parts), Probes(*fields)

    def _watch(self, stream: Evidence | Labels, arrays: State, state: State, latest: int) -> Iterator[Alert]:
        detector, probes = self._open(arrays, state, latest)
        rows, verdicts = len(probes.sequence), state["verdict"]
        for row, segment, number in cusum.changes(lambda row: watch(detector, probes, row), rows, verdicts):
            about = {"segment": stream.segments[segment], "sequence": max(latest, int(probes.sequence[row]))}
            if verdicts[segment, number] > CONFLICT or state["began"][segment, number] >= 0:
                yield wording.failure_alert(state, (segment, number), stream.matchers[number], about)
            if state["conflict"][segment] != (verdicts[segment] == CONFLICT).any():
                state["conflict"][segment] ^= True
                yield wording.conflict_alert(state, segment, stream.matchers, stream.shadow, about)

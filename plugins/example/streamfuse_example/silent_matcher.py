from collections.abc import Iterator

import numpy as np
from pydantic import Field

from streamfuse.plugin import Alert, AlertRule, Evidence, State


class SilentMatcher(AlertRule):
    """A matcher has given no score for many of a segment's probes in a row."""

    name = "silent_matcher"
    axes = {"silent": ("segment", "matcher")}  # noqa: RUF012

    probes: int = Field(50, ge=1, description="how many in a row")

    def start(self, matchers: tuple[str, ...]) -> State:
        return {"silent": np.zeros((1, len(matchers)), int)}

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        # Probe by probe, so that an alert lands on the same probe wherever a batch ends.
        for probe, (segment, answered) in enumerate(zip(evidence.segment, evidence.answered, strict=True)):
            silent = state["silent"][segment] + ~answered
            state["silent"][segment] = np.where(answered, 0, silent)
            for number in np.flatnonzero(silent >= self.probes):
                matcher = evidence.matchers[number]
                yield Alert.at(
                    self,
                    evidence,
                    probe,
                    firing=not answered[number],
                    matcher=matcher,
                    message=f"{matcher} gave no score for {silent[number]} probes in a row.",
                    figures={"probes": silent[number]},
                )

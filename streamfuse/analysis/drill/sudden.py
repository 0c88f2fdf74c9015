"""The drill of faults that begin and end at once."""

from collections.abc import Iterable, Iterator, Set
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.analysis.drill.base import CONFLICT, NAMING, BaseDrill, Trial
from streamfuse.analysis.drill.replay import Replay, answer
from streamfuse.analysis.faults import FAULTS, Fault
from streamfuse.analysis.training.labelled import Mates
from streamfuse.plugin import Alert
from streamfuse.runtime.configuration import Configuration
from streamfuse.scoring.plan import MatcherPlan


class Drill(BaseDrill):
    """Each trial is the sample three times over: as it is, with the fault, and as it is again.

    Labels only count the errors; without any, an error is an answer other than that of the healthy fusion.
    """

    rule = NAMING

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        configuration: Configuration,
        limit: int,
        mates: Mates | None = None,
        segment: str | None = None,
    ) -> None:
        super().__init__(batches, configuration, limit, mates, segment)
        sample = self.sample
        self.warm_up = Replay(self.configuration, sample.batches)
        self.control = Replay(self.configuration, sample.batches, self.warm_up)
        self.decides = any(match is not None for match in self.control.matches)
        # The right answers to each probe that is judged. Only a threshold can turn a stranger away.
        self._right: dict[int, Set[str | None]] = {
            row: sample.mates[row] or {None}
            for row in np.flatnonzero(sample.targets).tolist()
            if sample.mates[row] or (self.decides and sample.strangers[row])
        }
        self.labelled = len(self._right)
        if not self.labelled:
            self._right = {row: {own} for row, own in enumerate(self.control.answers) if sample.targets[row]}
        self._unquarantined = self.configuration.patched({"quarantine": False})

    def __len__(self) -> int:
        return len(self.plan.matchers) * len(FAULTS)

    def healthy(self) -> dict[str, Any]:
        return {"errors": len(self._wrong(self.control)), **super().healthy()}

    def trials(self) -> Iterator[Trial]:
        for matcher in self.plan.matchers:
            others_alone = self._errors_without(matcher.name)
            for kind in FAULTS:
                yield self._trial(matcher, kind, others_alone)

    def _trial(self, matcher: MatcherPlan, kind: str, others_alone: int | None) -> Trial:
        name, sample = matcher.name, self.sample
        fault = Fault(kind, name, distance=matcher.distance, missing=matcher.code)
        broken = [fault(batch, sample.targets_in(batch)) for batch in sample.batches]
        during = Replay(self.configuration, broken, self.warm_up)
        after = Replay(self.configuration, sample.batches, during)
        fired = self._covering(self._news(during.fired))
        named = [alert for alert in fired if (alert.rule, alert.matcher) == (NAMING, name)]
        first = next(iter(named or [alert for alert in fired if alert.rule == CONFLICT]), None)
        return {
            "matcher": name,
            "fault": kind,
            "expected_cause": FAULTS[kind],
            **self._outcome(name, first, during, self._news(during.fired + after.fired)),
            "return_delay": first and self._return_delay(first, during, after),
            "errors": {
                "with_quarantine": len(self._wrong(during)),
                "without_quarantine": len(self._wrong(Replay(self._unquarantined, broken, self.warm_up))),
                "without_matcher": others_alone,
            },
            "corrections": self._corrections(during, named[0] if named else None),
        }

    def _return_delay(self, first: Alert, during: Replay, after: Replay) -> int | None:
        """0 if the alert had ended before the fault did."""
        about = first.rule, first.matcher
        own = [a for a in self._covering(during.alerts + after.alerts) if (a.rule, a.matcher) == about]
        if any(alert.state == "firing" for alert in {alert.segment: alert for alert in own}.values()):
            return None
        return self._delay(own[-1], after) if own[-1].sequence >= after.first else 0

    def _errors_without(self, name: str) -> int | None:
        """It is out from the first probe, so that a learner has had as long to do without it."""
        if not any(not (own.shadow or own.quarantined or own.name == name) for own in self.plan.matchers):
            return None
        without = self.configuration.patched({"matchers": {name: {"quarantined": True}}})
        return len(self._wrong(Replay(without, self.sample.batches, Replay(without, self.sample.batches))))

    def _corrections(self, during: Replay, naming: Alert | None) -> dict[str, int]:
        """An answer is spoiled if the fault made it wrong before its matcher was named."""
        end = naming.sequence + 1 - during.first if naming else len(self.sample)
        spoiled = {row for row in self._wrong(during) - self._wrong(self.control) if row < end}
        corrected = harmed = 0
        for sequence, own in {own.sequence: own for own in during.corrections}.items():
            if right := self._right.get(sequence % len(self.sample)):
                was, now = answer(own.was, own.was_match) in right, answer(own.now, own.now_match) in right
                corrected += now and sequence - during.first in spoiled
                harmed += was and not now
        return {"spoiled": len(spoiled), "corrected": corrected, "harmed": harmed}

    def _wrong(self, replay: Replay) -> set[int]:
        return {row for row, right in self._right.items() if replay.answers[row] not in right}

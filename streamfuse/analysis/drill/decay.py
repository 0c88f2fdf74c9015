"""The drill of a matcher that slowly gets worse."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from streamfuse.analysis.drill.base import CONFLICT, DECAY, BaseDrill, Trial
from streamfuse.analysis.drill.replay import Replay
from streamfuse.analysis.faults import Decay
from streamfuse.analysis.training.labelled import Mates
from streamfuse.errors import InputError
from streamfuse.plugin import Alert
from streamfuse.runtime.configuration import Configuration
from streamfuse.scoring.plan import MatcherPlan

# The healthy probes before the slide, as a share of its length.
WARM_UP = 0.25


class DecayDrill(BaseDrill):
    """The share of probes in which a matcher loses the mate rises evenly from none to all, over `slide`.

    A probe with no label has the healthy fusion's answer for its mate. A trial ends at its first alert.
    """

    rule = DECAY

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        configuration: Configuration,
        limit: int,
        mates: Mates | None,
        segment: str | None,
        slide: int,
    ) -> None:
        super().__init__(batches, configuration, limit, mates, segment)
        sample, self.slide = self.sample, slide
        self._rounds = -(-slide // self.probes)
        self.warm_up = Replay(self.configuration, sample.batches * int(np.ceil(self._rounds * WARM_UP)))
        self.control = Replay(self.configuration, sample.batches * self._rounds, self.warm_up)
        self._mates = [
            own or (set() if stranger or not usual else {usual})
            for own, stranger, usual in zip(
                sample.mates, sample.strangers, self.control.answers, strict=False
            )
        ]
        targets = np.flatnonzero(sample.targets).tolist()
        labelled = [row for row in targets if sample.mates[row]]
        self.labelled, self._judged = len(labelled), labelled or [row for row in targets if self._mates[row]]
        if not self._judged:
            raise InputError("A decay lowers the scores of mates, but none of these probes has one.")

    def __len__(self) -> int:
        return len(self.plan.matchers)

    def trials(self) -> Iterator[Trial]:
        return map(self._trial, self.plan.matchers)

    def _trial(self, matcher: MatcherPlan) -> Trial:
        name, sample = matcher.name, self.sample
        mates = iter(self._mates)
        decays = [Decay(batch, name, [next(mates) for _ in range(len(batch))]) for batch in sample.batches]
        sunk = Replay(
            self.configuration, [decay(np.ones(len(decay), bool)) for decay in decays], self.warm_up
        )
        during = Replay(
            self.configuration, self._slide(decays), self.warm_up, lambda a: self._is_about(a, name)
        )
        first = next((alert for alert in during.fired if self._is_about(alert, name)), None)
        outcome = self._outcome(name, first, during, self._news(during.fired))
        # Both ends are measured on the whole sample, which a window of recent probes would only estimate.
        healthy, end = self._rank1(self.control, name), self._rank1(sunk, name)
        at_alert = first and healthy + (end - healthy) * min(outcome["delay"] / self.slide, 1)
        rank1 = {"healthy": healthy, "at_alert": at_alert, "at_end": end}
        return {"matcher": name, "fault": "decay", **outcome, "rank1": rank1}

    def _slide(self, decays: list[Decay]) -> Iterator[pa.RecordBatch]:
        random, done = np.random.default_rng(0), 0
        targets = [self.sample.targets_in(batch) for batch in self.sample.batches]
        for decay, own in chain(*[list(zip(decays, targets, strict=True))] * self._rounds):
            yield decay(own & (random.random(len(own)) < (done + own.cumsum()) / self.slide))
            done += int(own.sum())

    def _is_about(self, alert: Alert, name: str) -> bool:
        concerned = alert.state == "firing" and (alert.matcher == name or alert.rule == CONFLICT)
        return concerned and bool(self._covering(self._news([alert])))

    def _rank1(self, replay: Replay, name: str) -> float:
        leaders = replay.of_matcher(name, "top_candidate")
        return sum(leaders[row] in self._mates[row] for row in self._judged) / len(self._judged)

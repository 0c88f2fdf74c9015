"""Rules that watch how often something happens to a probe: a match, a missing answer, or no answer at all."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from streamfuse.arrays import Bools
from streamfuse.monitor.kernels import shares
from streamfuse.monitor.kernels.shares import ShareTest
from streamfuse.plugin import Alert, AlertRule, Evidence, State, Status
from streamfuse.plugin.observer import Axes

# A learned share that lasts becomes the usual one after all, at this fraction of the ordinary pace.
ADOPTION = 0.1


class RateRule(AlertRule):
    """One alert for the stream, or for each matcher, with a test for each cause."""

    axes: ClassVar[dict[str, Axes]] = dict.fromkeys(shares.FIELDS, ("segment",))
    # What was found and what to do, by cause; and what to say when it is over.
    causes: ClassVar[dict[str, tuple[str, str]]]
    ending: ClassVar[str]

    @property
    @abstractmethod
    def test(self) -> ShareTest: ...

    @abstractmethod
    def trials(self, evidence: Evidence) -> tuple[Bools, list[Bools]]:
        """Which probes count, and on which each cause's event happened."""

    def start(self, matchers: tuple[str, ...]) -> State:
        return self.test.start(len(matchers) if "matcher" in self.axes["level"] else 1)

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        for sequence, segment, subject in self.test.observe(evidence, state, *self.trials(evidence)):
            name = evidence.matchers[subject] if "matcher" in self.axes["level"] else None
            about: dict[str, Any] = {
                "rule": self.name,
                "matcher": name,
                "segment": evidence.segments[segment],
            }
            if not state["firing"][segment, subject].any():
                yield Alert(
                    **about, state="resolved", sequence=sequence, message=self.ending.format(name=name)
                )
                continue
            number, figures = self.test.figures(state, segment, subject)
            cause, (finding, next_step) = list(self.causes.items())[number]
            finding = finding.format(name=name, **figures)
            yield Alert(
                **about,
                state="firing",
                sequence=sequence,
                message=f"Since probe {figures['onset']:,}, {finding}. {next_step}",
                figures={"cause": cause, **figures, "next_step": next_step},
            )


class MatchRateRule(RateRule):
    """The share of answers that reach the threshold has risen or fallen from what is usual."""

    name = "match_rate"
    fused_fields = shares.LEARNED
    causes: ClassVar = {
        "rise": (
            "{share:.1%} of probes were a match, where {usual:.1%} is usual",
            "Unless more probes are enrolled now, these are false matches: check the matchers.",
        ),
        "fall": (
            "{share:.1%} of probes were no match, where {usual:.1%} is usual",
            "Unless more probes are strangers now, mates are being missed: check the sensors.",
        ),
    }
    ending = "The match rate is as usual again, or has held long enough to be the usual one."

    @property
    def test(self) -> ShareTest:
        return ShareTest(((0.001, 1.0), (0.02, 1.0)), ADOPTION)

    def trials(self, evidence: Evidence) -> tuple[Bools, list[Bools]]:
        return (evidence.winner != 0) & evidence.has_threshold, [~evidence.rejected, evidence.rejected]


class MissingAnswersRule(RateRule):
    """A matcher fails or is late on a lasting share of the probes that others answer."""

    name = "missing_answers"
    axes: ClassVar[dict[str, Axes]] = dict.fromkeys(shares.FIELDS, ("segment", "matcher"))
    adjustable = ("share",)
    causes: ClassVar = {
        "failed": ("{name} failed on {share:.0%} of probes", "Check its input and its log."),
        "late": ("{name} was late for {share:.0%} of probes", "Check its load, or wait longer for it."),
    }
    ending = "{name} answers nearly every probe again."

    share: float = Field(0.1, gt=0, lt=1, description="the share of probes above which it fires, if it lasts")

    @property
    def test(self) -> ShareTest:
        return ShareTest((shares.tolerating(self.share),) * 2)

    def trials(self, evidence: Evidence) -> tuple[Bools, list[Bools]]:
        failed, late = evidence.status == Status.FAILED, evidence.status == Status.LATE
        # A matcher in quarantine has an alert already, so only its answers count.
        return (evidence.winner != 0)[:, None] & ~(evidence.quarantined & (failed | late)), [failed, late]


class UnansweredRule(RateRule):
    """A lasting share of probes gets no candidate at all."""

    name = "unanswered_probes"
    adjustable = ("share",)
    causes: ClassVar = {
        "failed": (
            "{share:.0%} of probes got no answer, because matchers failed or were late",
            "Check the sensor, and whatever else the matchers share.",
        ),
        "empty": (
            "every matcher listed nobody for {share:.0%} of probes, where {usual:.0%} is usual",
            "Unless more probes are strangers now, check the sensor and the gallery.",
        ),
    }
    ending = "Probes are answered as usual again."

    share: float = Field(0.1, gt=0, lt=1, description="the share of probes above which it fires, if it lasts")

    @property
    def test(self) -> ShareTest:
        # Listing nobody is the right answer for a stranger, so how often that happens is learned.
        fixed = shares.tolerating(self.share)
        return ShareTest((fixed, (fixed[0], 1.0)), ADOPTION)

    def trials(self, evidence: Evidence) -> tuple[Bools, list[Bools]]:
        unanswered = evidence.winner == 0
        failed = ((evidence.status >= Status.FAILED) & ~evidence.quarantined & ~evidence.shadow).any(axis=1)
        return np.ones(len(evidence.sequence), bool), [unanswered & failed, unanswered & ~failed]

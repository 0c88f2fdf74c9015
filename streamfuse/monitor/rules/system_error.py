"""Algorithm 2 of Scheirer et al. (2010), on a stream."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.monitor.kernels import shares
from streamfuse.plugin import Alert, AlertRule, Evidence, Labels, State
from streamfuse.plugin.evidence import is_mate
from streamfuse.plugin.observer import Axes

# A learned share of rejections counts as at least this, so that a few more strangers page nobody.
LEAST_LEARNED = 0.15
OTHER_CAUSES = "that the scores are parsed correctly, and that the w-score tail size suits these matchers."


class SystemErrorRule(AlertRule):
    """Too many probes are not a match although every matcher is sure of its leader.

    Such a probe is a possible match: the mean of its matchers' top w-scores is at least `epsilon`. "Not a
    match" has two forms, each with its own alert. With labels, the winner is not the mate, on a share of a
    window. With a threshold, the winner is rejected, more often than is usual in its segment.
    """

    name = "system_error"
    axes: ClassVar[dict[str, Axes]] = dict.fromkeys(shares.FIELDS, ("segment",))
    fused_fields = (*shares.LEARNED, "rejections")
    adjustable = ("expected_rejections",)

    epsilon: float = Field(0.99, gt=0, le=1, description="the mean top w-score of a sure answer")
    threshold: float = Field(0.5, gt=0, le=1, description="the share of contradicted labels that fires")
    window: int = Field(200, ge=1, le=100_000, description="how many probes to look back")
    expected_rejections: float | None = Field(
        None, ge=0, le=1, description="the share of probes that a healthy system rejects; learned if not set"
    )

    @property
    def _test(self) -> shares.ShareTest:
        if self.expected_rejections is None:
            return shares.ShareTest(((LEAST_LEARNED, 1.0),))
        expected = max(self.expected_rejections, 0.01)
        return shares.ShareTest(((expected, expected),))

    @property
    def _limit(self) -> int:
        return max(math.ceil(round(self.threshold * self.window, 9)), 1)

    def start(self, matchers: tuple[str, ...]) -> State:
        empty = {"sequence": np.empty(0, np.int64), "possible": np.empty(0, bool)}
        return {**self._test.start(1), "labels_firing": False, "labels": empty, "rejections": dict(empty)}

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        sure, sequence = self._sure(evidence.top_wscore, evidence.counted), evidence.sequence
        labelled, wrong = evidence.truth != 0, ~is_mate(evidence.winner, evidence.truth)
        yield from self._label_alerts(state, sequence, labelled, sure & wrong)
        # Unsure rejections say nothing. Without them, a system that rejects nearly all still shows a jump.
        tried = (evidence.winner != 0) & ~evidence.unenrolled & (sure | ~evidence.rejected)
        tried &= evidence.has_threshold
        self._slide(state["rejections"], sequence, tried, evidence.rejected)
        for at, segment, _ in self._test.observe(evidence, state, tried, [evidence.rejected]):
            yield self._rejection_alert(state, at, segment, evidence.segments[segment])

    def relabel(self, labels: Labels, state: State) -> Iterator[Alert]:
        """The window holds the labels that came last. A correction changes its entry, if still there."""
        window = state["labels"]
        possible = self._sure(labels.top_wscore, labels.counted) & ~is_mate(labels.winner, labels.truth)
        for row, sequence in enumerate(labels.sequence):
            own = window["sequence"] == sequence
            if not labels.truth[row]:
                window.update({part: values[~own] for part, values in window.items()})
            elif labels.old_truth[row]:
                window["possible"][own] = possible[row]
            else:
                self._slide(window, labels.sequence[row, None], np.ones(1, bool), possible[row, None])
            if self._flips(state, window["possible"].sum()):
                yield self._label_alert(state, labels.latest, window["sequence"], window["possible"])

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        limits = {"labels": self._limit / self.window, "rejections": self._test.tolerated(state, (0, 0, 0))}
        return {basis: self._figures(state[basis]["possible"], limit) for basis, limit in limits.items()}

    def _sure(self, top_wscore: Floats, counted: Bools) -> Bools:
        answers = counted.sum(axis=1)
        return np.asarray(
            (np.where(counted, top_wscore, 0.0).sum(axis=1) >= answers * self.epsilon) & (answers > 0)
        )

    def _slide(self, window: State, sequence: Ints, enters: Bools, possible: Bools) -> tuple[Ints, Bools]:
        """Push the probes that enter. Returns the window as it was, followed by them."""
        places = np.concatenate([window["sequence"], sequence[enters]])
        flags = np.concatenate([window["possible"], possible[enters]])
        window["sequence"], window["possible"] = places[-self.window :], flags[-self.window :]
        return places, flags

    def _flips(self, state: State, counts: Ints) -> Bools:
        """Where a window's count opens the alert or, halfway back, closes it."""
        return np.asarray(2 * counts <= self._limit if state["labels_firing"] else counts >= self._limit)

    def _label_alerts(self, state: State, sequence: Ints, enters: Bools, possible: Bools) -> Iterator[Alert]:
        if not enters.any():
            return
        end = len(state["labels"]["possible"])
        places, flags = self._slide(state["labels"], sequence, enters, possible)
        totals = np.cumsum(flags)
        counts = totals - np.concatenate([np.zeros(self.window, np.int64), totals])[: len(totals)]
        while (ahead := self._flips(state, counts[end:])).any():
            end += int(ahead.argmax()) + 1
            held = slice(max(end - self.window, 0), end)
            yield self._label_alert(state, int(places[end - 1]), places[held], flags[held])

    def _figures(self, flags: Bools, threshold: float) -> dict[str, Any]:
        count = int(flags.sum())
        return {
            "probes": len(flags),
            "possible_matches": count,
            "window": self.window,
            "share": count / self.window if len(flags) else None,
            "threshold": threshold,
        }

    def _label_alert(self, state: State, sequence: int, places: Ints, flags: Bools) -> Alert:
        state["labels_firing"] = not state["labels_firing"]
        about: dict[str, Any] = {"rule": self.name, "key": "labels", "sequence": sequence}
        figures = {
            "basis": "labels",
            "epsilon": self.epsilon,
            **self._figures(flags, self._limit / self.window),
        }
        count = figures["possible_matches"]
        if not state["labels_firing"]:
            message = f"Possible matches are down to {count} in the last {self.window} labelled probes."
            return Alert(**about, state="resolved", message=message, figures=figures)
        # The fault began where the count parts furthest from that of a window halfway to the limit.
        first = np.cumsum(np.r_[0, flags - self._limit / self.window / 2])[:-1].argmin()
        return Alert(
            **about,
            state="firing",
            message=f"{count} of the last {self.window} labelled probes got an answer other than their label "
            "although every matcher was sure of its leader. Check that the labels and gallery ids are not "
            f"shifted against the scores, {OTHER_CAUSES}",
            figures={**figures, "onset": int(places[first:].min())},
        )

    def _rejection_alert(self, state: State, sequence: int, segment: int, name: str | None) -> Alert:
        about: dict[str, Any] = {
            "rule": self.name,
            "key": "rejections",
            "segment": name,
            "sequence": sequence,
        }
        figures: dict[str, Any] = {"basis": "rejections", "epsilon": self.epsilon}
        if not state["firing"][segment].any():
            return Alert(**about, state="resolved", message="Rejections are as usual again.", figures=figures)
        at = segment, 0, 0
        figures |= self._test.figures(state, segment, 0)[1] | {
            "possible_matches": round(state["events"][at]),
            "window": round(state["trials"][at]),
            "threshold": self._test.tolerated(state, at),
        }
        if self.expected_rejections is not None:
            figures["usual"] = self.expected_rejections
        return Alert(
            **about,
            state="firing",
            message=f"Since probe {figures['onset']:,}, {figures['share']:.1%} of probes were rejected "
            f"although every matcher was sure of its leader; {figures['usual'] or 0:.1%} is usual. If more "
            "probes are strangers now, set expected_rejections. If not, check that the decision threshold is "
            f"right, that the matchers' gallery ids are aligned, {OTHER_CAUSES}",
            figures=figures,
        )

"""Agreement between matchers lately, from the summary's counts over the stream's life."""

from collections.abc import Mapping
from typing import Any

from streamfuse.service.metrics.selection import scored_matchers

RECENT_PROBES = 200


class RecentAgreement:
    """Two old summaries are enough, where a history would hold matchers x matchers counts in every sample."""

    def __init__(self, summary: Mapping[str, Any]) -> None:
        self._older = self._newer = summary

    def advance(self, summary: Mapping[str, Any]) -> None:
        if summary["probes"] - self._newer["probes"] >= RECENT_PROBES:
            self._older, self._newer = self._newer, summary

    def shares(self, summary: Mapping[str, Any]) -> list[list[float | None]]:
        """For each pair: of the probes that both answered, the share with the same first candidate."""
        now, then = _counts(summary), _counts(self._older)

        def share(pair: tuple[str, str]) -> float | None:
            (same, both), (same_then, both_then) = now[pair], then.get(pair, (0, 0))
            if 0 <= same - same_then <= both - both_then:  # or else a change of settings has reset the counts
                same, both = same - same_then, both - both_then
            return same / both if both else None

        names = list(scored_matchers(summary))
        return [[share((one, other)) for other in names] for one in names]


def _counts(summary: Mapping[str, Any]) -> dict[tuple[str, str], tuple[int, int]]:
    names, counts = list(enumerate(scored_matchers(summary))), summary["agreement"]
    return {
        (one, other): (counts["agreed"][row][column], counts["compared"][row][column])
        for row, one in names
        for column, other in names
    }

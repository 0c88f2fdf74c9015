"""What a learner is told of the stream so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from streamfuse.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class RunningStatistics:
    """Each array has an entry for each matcher. Distances are negated, and an undefined figure is NaN."""

    probes: Floats
    answered: Floats  # probes with at least one valid score
    count: Floats  # valid scores; the next four describe them
    mean: Floats
    std: Floats
    min: Floats
    max: Floats
    rank1: Floats  # on the probes whose mate is known
    _segments: Callable[[], Mapping[str, "RunningStatistics"]] = field(default=dict, repr=False)

    @cached_property
    def segments(self) -> Mapping[str, "RunningStatistics"]:
        """The same for each segment, in the order of a segment axis from its row 1."""
        return self._segments()

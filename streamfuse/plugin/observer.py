"""What rules and learners share: state that follows the stream, and is stored with it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from streamfuse.arrays import Keys
from streamfuse.plugin.evidence import Evidence, Labels
from streamfuse.plugin.method import Method
from streamfuse.plugin.running import RunningStatistics

# Named fields of JSON values and numeric NumPy arrays. It is copied for each batch, so keep it small.
State = dict[str, Any]
Axes = tuple[Literal["segment", "matcher"] | None, ...]


class Observer(Method):
    """Sees the evidence of each probe, in stream order.

    All that it remembers lives in `state`, which it changes in place. The same probes must leave the same
    state however they are cut into batches.
    """

    # The leading axes of the state's arrays, such as {"misses": ("segment", "matcher")}. They let the state
    # gain a row for each new segment, and follow matchers by name as those come and go. Without any, the
    # state starts afresh whenever the matchers change.
    axes: ClassVar[Mapping[str, Axes]] = {}
    # Fields that rest on fused scores or the threshold. They start afresh when either changes.
    fused_fields: ClassVar[tuple[str, ...]] = ()
    # Options that can change without spoiling the state. A change of any other starts it afresh.
    adjustable: ClassVar[tuple[str, ...]] = ()

    def start(self, matchers: tuple[str, ...]) -> State:
        """The state before the first probe. A segment axis has one row, which is the whole stream's."""
        return {}

    def observe(self, evidence: Evidence, state: State) -> Any:
        """Take in the next probes."""

    def relabel(self, labels: Labels, state: State) -> Any:
        """Take in late and corrected labels. Each change arrives exactly once."""

    def forget(self, ids: Keys, state: State) -> None:
        """Drop what is known of these people, who are being erased.

        Their hashes are then set to 0 in any `uint64` array of the state, which is all that most need.
        """

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        """JSON values for the summary."""
        return {}


class Learner(Observer):
    """A normalizer, fuser or rule that learns from the stream. Derive from both: `Mine(Fuser, Learner)`.

    A normalizer has a state for each matcher, and is shown that matcher alone. Inside a chain, it is shown
    the results of the steps before it in place of raw scores.
    """

    def learn(self, matchers: tuple[str, ...], state: State, statistics: RunningStatistics) -> Self:
        """The method that scores the probes from here on: a copy with what was learned as its options.

        It is called on the method as the settings gave it: before the first probe, after each change of
        settings, and at sequence numbers that are fixed in advance. So a probe is always answered before its
        own evidence is used.
        """
        return self

    def without(self, ids: Keys) -> Self:
        """A copy whose options hold nothing of these people, or this one if they hold nothing already."""
        return self

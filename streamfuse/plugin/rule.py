"""The base class of alert rules."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from streamfuse.plugin.alert import Alert
from streamfuse.plugin.evidence import Evidence, Labels
from streamfuse.plugin.observer import Observer, State


class AlertRule(Observer):
    """Watches the evidence of a stream. Every registered rule runs unless the settings switch it off.

    The same probes must give the same alerts however they are cut into batches. The monitor passes on
    changes only, so it is harmless to say "firing" twice.
    """

    kind: ClassVar[str] = "rule"

    # Whether a matcher leaves the fusion, in the alert's segment, while this rule fires for it.
    quarantines: ClassVar[bool] = False
    # Names, besides its own, under which it raises alerts. Those alerts quarantine nobody.
    also_raises: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def observe(self, evidence: Evidence, state: State) -> Iterable[Alert]:
        """Take in the next probes."""

    def relabel(self, labels: Labels, state: State) -> Iterable[Alert]:
        """Take in late and corrected labels. Each change arrives exactly once."""
        return ()

    def accept(self, matcher: int, state: State) -> bool:
        """An operator accepts this matcher's present behaviour as normal. Return true to close its alerts."""
        return False

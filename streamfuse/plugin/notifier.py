"""The base class of notifiers, and what they are handed."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from streamfuse.plugin.alert import Alert
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.method import Method


@dataclass(frozen=True, kw_only=True)
class Notice(Alert):
    """An alert as committed. `id` rises through a stream's life, and `time` is the commit's, in UTC."""

    id: int
    time: datetime
    severity: Literal["critical", "warning"]
    stream: str = "streamfuse"  # the stream's stored name


@dataclass(frozen=True, kw_only=True)
class CorrectionNotice(Correction):
    """A correction as committed. Its `id` rises apart from those of alerts."""

    id: int
    time: datetime
    stream: str


class Notifier(Method):
    """Delivers alerts to another system. Each notifier has a thread of its own, so it may block.

    Raise to say that a delivery failed: it is tried again until it succeeds, across restarts, and later
    notices wait behind it. The error's message is logged. Set a timeout on whatever can hang.
    """

    kind: ClassVar[str] = "notifier"

    @abstractmethod
    def send(self, notice: Notice) -> None:
        """Deliver one change of state. Notices come in order, and at least once: a repeat has the same id."""

    def remind(self, firing: Sequence[Notice]) -> None:
        """Called with the open alerts at start and every 30 seconds, for receivers that let alerts expire."""

    def correct(self, corrections: Sequence[CorrectionNotice]) -> None:
        """Deliver up to 1,000 corrections, in order and at least once. They hold probes' and people's ids.

        It is called on a second thread, so that alerts never wait for it.
        """

    @property
    def takes_corrections(self) -> bool:
        return type(self).correct is not Notifier.correct

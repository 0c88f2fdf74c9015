"""The base class of notifiers, and what they are handed."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from streamfuse.plugin.alert import Alert
from streamfuse.plugin.method import Method


@dataclass(frozen=True, kw_only=True)
class Notice(Alert):
    """An alert as committed. `id` rises through a stream's life, and `time` is the commit's, in UTC."""

    id: int
    time: datetime
    severity: Literal["critical", "warning"]
    stream: str = "streamfuse"  # the stream's stored name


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

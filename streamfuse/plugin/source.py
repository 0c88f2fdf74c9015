"""The base class of sources, and what they give."""

from abc import abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import Field

from streamfuse.plugin.connector import Connector


@dataclass(frozen=True, slots=True)
class Message:
    """`body` is one of POST /v1/probes or POST /v1/labels. `position` is what `Source.read` resumes after.

    `time` is in seconds since 1970. Join deadlines go by it, so it must be the same at every reading.
    A message with `lost` stands for messages that can no longer be read, and says why.
    """

    position: str
    time: float
    body: bytes = b""
    lost: str | None = None


class Source(Connector):
    """Reads probes or labels from a log that can be read again, such as a broker's.

    It keeps no position and acknowledges nothing: positions are committed with the results. Each partition
    is read on a thread of its own. Raise when the log cannot be reached, and the call is made again.
    """

    kind: ClassVar[str] = "source"

    carries: Literal["probes", "labels"] = Field("probes", description="probes or labels")

    def partitions(self) -> Sequence[str]:
        """The names of its separately ordered parts. It is asked again now and then, for new ones."""
        return ["0"]

    @abstractmethod
    def read(self, partition: str, after: str | None) -> Generator[Sequence[Message], None, None]:
        """Yield the messages after this position, or all that are kept, a few at a time and for ever.

        With nothing left to read, wait some 50 ms and yield an empty list. That lets deadlines pass, so do
        it only when the log has confirmed its end, and never because it does not answer.
        """

"""The base class of sinks, and what they are handed."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from streamfuse.plugin.connector import Connector


@dataclass(frozen=True, slots=True)
class Record:
    """One message to send. A repeat has the same `key`, and no other record of any stream has."""

    key: str
    body: bytes
    content_type: str


class Sink(Connector):
    """Delivers committed results, alerts or corrections to another system, in order and at least once.

    Each sink has a thread of its own, so it may block. Set a timeout on whatever can hang.
    """

    kind: ClassVar[str] = "sink"

    carries: Literal["results", "alerts", "corrections"] = Field(
        "results", description="results, alerts or corrections"
    )
    format: Literal["json", "arrow"] = Field("json", description="json or, for results, arrow")
    start: Literal["earliest", "latest"] = Field("earliest", description="where a new sink begins")

    @model_validator(mode="after")
    def _has_format(self) -> Self:
        if self.format == "arrow" and self.carries != "results":
            raise ValueError(f"{self.carries} are sent only as JSON")
        return self

    @abstractmethod
    def connect(self) -> AbstractContextManager[Callable[[Sequence[Record]], None]]:
        """Gives a function that returns once the receiver has stored all the records, or else raises.

        After an error the context is left, and the same records are sent over a new connection.
        """

"""What a checkpoint holds of the sources, so that a restart goes on as if nothing had happened."""

from dataclasses import dataclass, field
from typing import NamedTuple

Positions = dict[tuple[str, str], str]  # by source and partition


class Received(NamedTuple):
    """A message, with where it came from."""

    source: str
    partition: str
    position: str
    time: float
    labels: bool  # whether its source carries labels
    body: bytes
    lost: str | None = None


class Held(NamedTuple):
    """A message that waits in the join. Its time is the clock's when it entered."""

    number: int
    message: Received


class DeadLetter(NamedTuple):
    message: Received
    reason: str


@dataclass
class Ledger:
    """`clock` is the latest time of any message so far. The rest is by source."""

    clock: float = 0.0
    messages: dict[str, int] = field(default_factory=dict)
    dead_letters: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    labels_found: dict[str, int] = field(default_factory=dict)  # those whose probe was there
    alerting_until: dict[str, float] = field(default_factory=dict)


@dataclass
class Progress:
    """The ledger as it stands, and what else has changed since the last commit."""

    ledger: Ledger
    positions: Positions = field(default_factory=dict)
    held: list[Held] = field(default_factory=list)
    waiting: dict[int, list[str]] = field(default_factory=dict)  # a held message's probes that are left
    released: list[int] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)

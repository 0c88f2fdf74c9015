"""A change in the state of an alert."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One line of alerts.jsonl. Its identity is its rule, matcher, segment and key.

    `segment` is None for the whole stream, and `key` lets a rule hold several other alerts open. Firing
    again with another `figures["cause"]` updates the alert.

    `sequence` is the probe at which the state changed. `figures` holds JSON values. Neither it nor the
    message may hold a probe or candidate id, because alerts go to logs and pagers.
    """

    rule: str
    state: Literal["firing", "resolved"]
    matcher: str | None = None
    segment: str | None = None
    key: str | None = None
    sequence: int
    message: str
    figures: Mapping[str, Any] = field(default_factory=dict)

"""A change in the state of an alert."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from streamfuse.plugin.evidence import Evidence
from streamfuse.plugin.method import Method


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

    @classmethod
    def at(
        cls, rule: Method, evidence: Evidence, probe: int, *, firing: bool, message: str, **more: Any
    ) -> Self:
        """For the probe at this place in the evidence, in its segment. `more` are any other fields."""
        own = {"rule": rule.name, "segment": evidence.segments[evidence.segment[probe]], **more}
        state: Literal["firing", "resolved"] = "firing" if firing else "resolved"
        return cls(state=state, sequence=int(evidence.sequence[probe]), message=message, **own)

"""An answer that a broken matcher spoiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from streamfuse.plugin.alert import Alert


@dataclass(frozen=True, kw_only=True)
class Correction:
    """One line of corrections.jsonl: the winner that a probe `was` given, and the one that it gets `now`,
    without the matcher that `alert` named. Either is None for no answer. The stored result stays as it was.
    """

    probe_id: str
    sequence: int
    was: str | None
    now: str | None
    was_match: bool | None
    now_match: bool | None
    alert: Alert

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "alert": Alert(**fields["alert"])})

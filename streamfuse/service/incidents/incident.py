"""An incident, and the alerts that it is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.stream import Json


class Moment(NamedTuple):
    """A place in the stream. Sequences are exact, but compare only within one partition."""

    time: datetime
    sequence: int
    partition: int | None

    @classmethod
    def of(cls, alert: Mapping[str, Any], time: str) -> Self:
        return cls(datetime.fromisoformat(time), alert["sequence"], alert["figures"].get("partition"))

    def precedes(self, other: "Moment") -> bool:
        return self.sequence < other.sequence if self.partition == other.partition else self.time < other.time

    def as_json(self) -> Json:
        return {**self._asdict(), "time": self.time.isoformat()}


@dataclass(frozen=True, eq=False)
class Episode:
    """One alert, from its firing to its resolution. `alert` is the latest word on its cause."""

    incident: int
    alert: Json
    fired: Moment
    onset: int | None  # a sequence in the partition where it fired
    resolved: Moment | None = None
    resolution: str | None = None

    @property
    def segment(self) -> str | None:
        segment: str | None = self.alert["segment"]
        return segment

    def resolved_before(self, moment: Moment) -> bool:
        return self.resolved is not None and self.resolved.precedes(moment)

    def as_json(self) -> Json:
        return {
            "segment": self.segment,
            "cause": self.alert["figures"].get("cause"),
            "onset": self.onset,
            "fired": self.fired.as_json(),
            "resolved": self.resolved and self.resolved.as_json(),
            "resolution": self.resolution,
        }


class Run(NamedTuple):
    """Consecutive ids of corrections. Some may since have been erased."""

    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Incident:
    """Alerts of one rule, matcher and key that overlap, as when a fault spreads from site to site."""

    id: int  # that of its first alert
    episodes: list[Episode] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)

    @property
    def firing(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.resolved is None]

    @property
    def alert(self) -> Json:
        """The one that speaks for it: open if any is, and about the whole stream if any is."""
        return min(self.firing or self.episodes, key=lambda episode: episode.segment is not None).alert

    @property
    def fired(self) -> Moment:
        return self.episodes[0].fired

    @property
    def resolved(self) -> Moment | None:
        ends = [episode.resolved for episode in self.episodes if episode.resolved]
        return max(ends, key=lambda end: (end.time, end.sequence)) if not self.firing else None

    @property
    def onset(self) -> int | None:
        """A sequence in the partition where it first fired."""
        there = (own.onset for own in self.episodes if own.fired.partition == self.fired.partition)
        return min((onset for onset in there if onset is not None), default=None)

    @property
    def segments(self) -> list[str | None]:
        return list(dict.fromkeys(episode.segment for episode in self.episodes))

    def as_json(self, onset_time: str | None) -> Json:
        alert, onset, resolved = self.alert, self.onset, self.resolved
        began = {"time": onset_time, "sequence": onset, "partition": self.fired.partition}
        return {
            "id": self.id,
            **{key: alert[key] for key in ("rule", "matcher", "key", "message")},
            "severity": severity(alert),
            "cause": alert["figures"].get("cause"),
            "segments": self.segments,
            "onset": None if onset is None else began,
            "fired": self.fired.as_json(),
            "resolved": resolved and resolved.as_json(),
            "corrections": sum(run.last - run.first + 1 for run in self.runs),
            "alerts": [episode.as_json() for episode in self.episodes],
        }

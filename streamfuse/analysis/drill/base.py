"""What both kinds of drill share: the sample, the healthy stream, and who was blamed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import pyarrow as pa

from streamfuse.analysis.drill.replay import Replay
from streamfuse.analysis.drill.sample import Sample
from streamfuse.analysis.training.labelled import Mates
from streamfuse.errors import SettingsError
from streamfuse.monitor.alerts import identity
from streamfuse.plugin import Alert
from streamfuse.runtime.configuration import Configuration

NAMING, CONFLICT, DECAY = "matcher_failure", "matcher_conflict", "matcher_decay"

Trial = dict[str, Any]


class BaseDrill(ABC):
    """Every trial follows `warm_up`, and is compared with `control`, which follows it with no fault.

    So a method that learns has learned as much in both. The rules and the learners see no labels, as in most
    live systems. Counts of probes are counts of the sample's targets.
    """

    rule: ClassVar[str]
    warm_up: Replay
    control: Replay
    labelled: int

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        configuration: Configuration,
        limit: int,
        mates: Mates | None,
        segment: str | None,
    ) -> None:
        self.configuration = configuration.patched({"quarantine": True})
        self.plan = self.configuration.plan
        if self.rule not in (rule.name for rule in self.plan.rules):
            raise SettingsError(f"This drill tries the rule {self.rule}, but the settings switch it off.")
        self.sample = Sample(batches, self.plan, limit, mates, segment)
        self.probes = int(self.sample.targets.sum())

    @abstractmethod
    def __len__(self) -> int:
        """The number of trials."""

    @abstractmethod
    def trials(self) -> Iterator[Trial]: ...

    def healthy(self) -> dict[str, Any]:
        return {"alerts": [dict(vars(alert)) for alert in self.warm_up.alerts + self.control.alerts]}

    def _news(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Without those that fire anyway."""
        usual = {identity(vars(alert)) for alert in self.control.fired}
        return [alert for alert in alerts if identity(vars(alert)) not in usual]

    def _covering(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Those about the broken probes."""
        segment = self.sample.segment
        return [alert for alert in alerts if segment is None or alert.segment in (None, segment)]

    def _delay(self, alert: Alert, replay: Replay) -> int:
        """It includes the probe that raised the alert."""
        return self.sample.targets_among(alert.sequence + 1 - replay.first)

    def _outcome(self, name: str, first: Alert | None, during: Replay, fired: list[Alert]) -> Trial:
        blamed = {alert.matcher for alert in fired if alert.rule in (NAMING, DECAY) and alert.matcher}
        return {
            "alert": first and first.rule,
            "cause": first and first.figures.get("cause"),
            "segment": first and first.segment,
            "delay": first and self._delay(first, during),
            "false_alarms": sorted(blamed - {name}),
            "other_segments": None if self.sample.segment is None else self._elsewhere(during, fired),
        }

    def _elsewhere(self, during: Replay, fired: list[Alert]) -> dict[str, Any]:
        """The other segments that an alert named, and how many of their answers the fault changed."""
        pairs = enumerate(zip(during.answers, self.control.answers, strict=False))  # a decay ends early
        targets = self.sample.targets
        return {
            "named": sorted({alert.segment for alert in fired if alert.segment} - {self.sample.segment}),
            "whole_stream_alerts": sorted({alert.rule for alert in fired if alert.segment is None}),
            "answers_changed": sum(
                now != usual for n, (now, usual) in pairs if not targets[n % len(targets)]
            ),
        }

"""Replays a user's scores through the production loop, with each fault injected into each matcher."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import pyarrow as pa

from streamfuse.analysis.faults import FAULTS, Fault
from streamfuse.analysis.training.labelled import Mates
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError, SettingsError
from streamfuse.monitor.input_checks import checked
from streamfuse.plugin import Alert, State
from streamfuse.runtime.checkpoint import Snapshot
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.scoring.checks.spelling import as_spelled
from streamfuse.scoring.plan import MatcherPlan
from streamfuse.scoring.score import score

MAX_BYTES = 2**28
# A shorter input is repeated, so that a fault has time to be named and its matcher to return.
FEWEST_PROBES = 300
FEWEST_DISTINCT = 30
NAMING, CONFLICT = "matcher_failure", "matcher_conflict"


class Drill:
    """Each trial is the input three times over: as it is, with the fault, and as it is again.

    The rules see no labels, as in most live systems. Labels only count the errors; without any, an error is
    an answer other than that of the healthy fusion.
    """

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        configuration: Configuration,
        limit: int,
        mates: Mates | None = None,
    ) -> None:
        self._configuration = configuration.patched({"quarantine": True})
        self.plan = plan = Snapshot.of(self._configuration).plan
        if NAMING not in (rule.name for rule in plan.rules):
            raise SettingsError(f"A drill tries the rule {NAMING}, but the settings switch it off.")
        sample = _gather(checked(batches, plan, mates), limit)
        mates = as_spelled(mates, plan.ids)
        self.distinct = sum(map(len, sample))
        if self.distinct < FEWEST_DISTINCT:
            raise InputError(
                f"A drill needs at least {FEWEST_DISTINCT} probes. The input has {self.distinct}."
            )
        sample *= -(-FEWEST_PROBES // self.distinct)
        self._batches = [batch.drop_columns(_label_columns(batch)) for batch in sample]
        self._answers = [answers for batch in sample for answers in _mates(batch, mates)]
        self.probes, self.labelled = len(self._answers), sum(map(bool, self._answers))

        winners, self._alerts, self._state = self._replay(self._batches, None)
        if not self.labelled:
            self._answers = [{winner} if winner else set() for winner in winners]
        self._errors = self._count_errors(winners)

    def healthy(self) -> dict[str, Any]:
        return {"errors": self._errors, "alerts": [asdict(alert) for alert in self._alerts]}

    def trials(self) -> Iterator[dict[str, Any]]:
        for matcher in self.plan.matchers:
            rest = self._fixed_errors(self._batches, matcher.name) if len(self.plan.active) > 1 else None
            for kind in FAULTS:
                broken = [_fault(kind, matcher)(batch) for batch in self._batches]
                winners, during, state = self._replay(broken, self._state)
                _, after, _ = self._replay(self._batches, state)
                yield {
                    "matcher": matcher.name,
                    "fault": kind,
                    "expected_cause": FAULTS[kind],
                    **self._outcome(matcher.name, during, after),
                    "errors": {
                        "with_quarantine": self._count_errors(winners),
                        "without_quarantine": self._fixed_errors(broken),
                        "without_matcher": rest,
                    },
                }

    def _outcome(self, name: str, during: list[Alert], after: list[Alert]) -> dict[str, Any]:
        """Delays count probes, including the one that raised the alert."""
        fired = [alert for alert in during if alert.state == "firing"]
        named = [alert for alert in fired if (alert.rule, alert.matcher) == (NAMING, name)]
        first = next(iter(named or [alert for alert in fired if alert.rule == CONFLICT]), None)
        later = [
            alert for alert in after if first and (alert.rule, alert.matcher) == (first.rule, first.matcher)
        ]
        returned = later[-1] if later and later[-1].state == "resolved" else None
        blamed = {a.matcher for a in during + after if a.rule == NAMING and a.state == "firing" and a.matcher}
        return {
            "alert": first and first.rule,
            "cause": first and first.figures.get("cause"),
            "delay": first and first.sequence + 1 - self.probes,
            "return_delay": returned and returned.sequence + 1 - 2 * self.probes,
            "false_alarms": sorted(blamed - {name}),
        }

    def _replay(
        self, batches: Sequence[pa.RecordBatch], state: State | None
    ) -> tuple[list[str | None], list[Alert], State]:
        partition = Partition.in_memory(self._configuration, state=state)
        alerts: list[Alert] = []
        partition.listeners.append(lambda checkpoint: alerts.extend(checkpoint.alerts))
        winners = [winner for results in partition.process(batches) for winner in winners_of(results)]
        return winners, alerts, partition.store.snapshot.state

    def _fixed_errors(self, batches: Sequence[pa.RecordBatch], *removed: str) -> int:
        results = (score(batch, self.plan.without(*removed)).results for batch in batches)
        return self._count_errors([winner for part in results for winner in winners_of(part)])

    def _count_errors(self, winners: list[str | None]) -> int:
        return sum(
            bool(right) and winner not in right for winner, right in zip(winners, self._answers, strict=True)
        )


def winners_of(results: pa.RecordBatch) -> list[str | None]:
    return [candidates[0] if candidates else None for candidates in results["candidates"].to_pylist()]


def _gather(batches: Iterable[pa.RecordBatch], limit: int) -> list[pa.RecordBatch]:
    """The first probes, in as few batches as their schemas allow, so that batch size changes nothing."""
    kept, room = [], MAX_BYTES
    for batch in batches:
        if len(batch):
            each = max(batch.nbytes // len(batch), 1)
            kept.append(batch[: min(limit, room // each)])
            limit, room = limit - len(kept[-1]), room - each * len(kept[-1])
            if not limit or room < each:
                break
    alike = groupby(kept, key=lambda batch: batch.schema.serialize().to_pybytes())
    return [pa.concat_batches(list(group)) for _, group in alike]


def _label_columns(batch: pa.RecordBatch) -> list[str]:
    return [name for name in ("truth", "enrolled") if name in batch.schema.names]


def _mates(batch: pa.RecordBatch, mates: Mates | None) -> list[set[str]]:
    columns = probe_columns(batch)
    if mates is not None:
        return [set(mates.get(probe, ())) for probe in columns["probe_id"].to_pylist()]
    return [{truth} if truth else set() for truth in columns["truth"].to_pylist()]


def _fault(kind: str, matcher: MatcherPlan) -> Fault:
    return Fault(kind, matcher.name, distance=matcher.distance, missing=matcher.code)

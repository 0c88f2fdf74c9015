"""What a partition commits in one transaction."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

from streamfuse.errors import SettingsError
from streamfuse.monitor import fold
from streamfuse.monitor.changes import change_plan
from streamfuse.plugin import Alert, State
from streamfuse.plugin.correction import Correction
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.sources.progress import Progress
from streamfuse.scoring.plan import Plan

# The result column of a partitioned stream. It follows those that every result has.
PARTITION = pa.field("partition", pa.int64())


class Snapshot(NamedTuple):
    """A stream between two probes. Nothing in it is ever changed in place."""

    configuration: Configuration
    plan: Plan
    state: State

    @classmethod
    def of(cls, configuration: Configuration, state: State | None = None) -> "Snapshot":
        """At its start, or where `state` left it."""
        if state is None:
            _check_new_names(configuration.plan.names)
        folded = fold.resume(configuration.plan, state or fold.start(configuration.plan))
        return cls(configuration, folded.plan, folded.state)

    @property
    def probes(self) -> int:
        return int(self.state["probes"])


class NewPlan(NamedTuple):
    first: int  # the sequence from which it holds
    plan: Plan
    cause: Literal["start", "settings", "accept", "monitor"]
    reason: str | None = None
    changes: Mapping[str, Any] | None = None  # the patch, as JSON


class Label(NamedTuple):
    truth: str | None
    enrolled: bool | None


@dataclass
class Checkpoint:
    """Where the stream now stands, and what has happened since the last commit."""

    snapshot: Snapshot
    results: list[pa.RecordBatch] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    plans: list[NewPlan] = field(default_factory=list)
    labels: dict[int, Label] = field(default_factory=dict)  # late ones, by sequence
    # For a probe's id, the digests of its scores, by which a resend is told from a conflict.
    digests: Callable[[str], Mapping[str, int]] | None = None
    progress: Progress | None = None  # of the sources

    def follow(self, folded: fold.Folded) -> None:
        """Take in one of the monitor's steps."""
        if folded.plan.version != self.snapshot.plan.version:
            self.plans.append(NewPlan(folded.state["probes"], folded.plan, "monitor"))
        self.snapshot = self.snapshot._replace(plan=folded.plan, state=folded.state)
        self.alerts += folded.alerts

    def reconfigure(self, new: Configuration, reason: str | None, changes: Mapping[str, Any]) -> list[str]:
        """Take in new settings. Returns what started afresh."""
        old, plan, state = self.snapshot
        _check_new_names(set(new.layer["matchers"]) - set(old.layer["matchers"]))
        if new.plan.describe() == old.plan.describe() and fold.fits(new.plan, state):
            # No answer changes, but the input checks may: a direction can now be declared.
            self.snapshot = Snapshot(new, fold.resume(new.plan, state).plan, state)
            return []
        folded, reset = change_plan(plan, state, new.plan)
        self.snapshot = Snapshot(new, folded.plan, folded.state)
        self.plans.append(NewPlan(state["probes"], folded.plan, "settings", reason, changes))
        self.alerts += folded.alerts
        return reset

    def extend(self, later: "Checkpoint") -> None:
        self.snapshot = later.snapshot
        self.results += later.results
        self.alerts += later.alerts
        self.corrections += later.corrections
        self.plans += later.plans
        self.labels |= later.labels


class CheckpointStore(Protocol):
    """What a partition needs of its store."""

    partition: int | None  # its number, in a stream that has several

    @property
    def snapshot(self) -> Snapshot:
        """As of the last commit."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """All or nothing."""

    def sequences(self, probe_ids: Sequence[str]) -> dict[str, int]:
        """Of those probes that can still be found."""

    def results_from(self, sequence: int) -> Iterator[pa.RecordBatch]:
        """In order, the batches that are still kept and hold this probe or a later one."""

    def labelled_results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        """Their answers in that order, with the labels now in force."""

    def erase(self, erasure: Erasure) -> None:
        """From all but the snapshot, which a commit has replaced by now."""


def _check_new_names(matchers: Iterable[str]) -> None:
    """Names go into logs, pages and metrics. One that version 1.0 stored is kept, whatever it holds."""
    for name in matchers:
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            raise SettingsError(f"A matcher's name cannot hold a control character, as {name!r} does.")


def with_labels(results: pa.RecordBatch, late: Mapping[int, Label]) -> pa.RecordBatch:
    sequences = results["sequence"].to_pylist()
    for name in Label._fields:
        given, place = results[name].to_pylist(), results.schema.get_field_index(name)
        values = [
            getattr(late[n], name) if n in late else own for n, own in zip(sequences, given, strict=True)
        ]
        results = results.set_column(place, results.field(place), pa.array(values, results[name].type))
    return results

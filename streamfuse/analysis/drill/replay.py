"""One stretch of a stream. Several can follow the same one, as alternatives."""

from collections.abc import Callable, Iterable
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.monitor.labels import winners
from streamfuse.plugin import Alert
from streamfuse.runtime.checkpoint import Checkpoint, Snapshot
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store.memory import MemoryStore


class Replay:
    """It goes on from all that the rules and the learners knew at the end of `earlier`.

    It stops after the batch that raises an alert for which `until` holds.
    """

    def __init__(
        self,
        configuration: Configuration,
        batches: Iterable[pa.RecordBatch],
        earlier: "Replay | None" = None,
        until: Callable[[Alert], bool] = lambda _: False,
    ) -> None:
        snapshot = Snapshot.of(configuration, earlier.snapshot.state if earlier else None)
        store = MemoryStore(snapshot)
        # A correction may reach back to before the fault.
        store.commit(Checkpoint(snapshot, earlier._record.results if earlier else []))
        self.first: int = snapshot.probes
        self._record: Checkpoint = Checkpoint(snapshot)
        self.alerts, self.corrections = self._record.alerts, self._record.corrections
        partition = Partition(store)
        partition.listeners.append(self._record.extend)
        for _ in partition.process(batches):
            if any(map(until, self.alerts)):
                break

    @property
    def snapshot(self) -> Snapshot:
        return self._record.snapshot

    @property
    def fired(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.state == "firing"]

    @cached_property
    def matches(self) -> list[bool | None]:
        return [match for part in self._record.results for match in part["match"].to_pylist()]

    @cached_property
    def answers(self) -> list[str | None]:
        found = (winner for part in self._record.results for winner in winners_of(part))
        return list(map(answer, found, self.matches))

    def of_matcher(self, name: str, field: str) -> list[object]:
        columns = (pc.struct_field(part["matchers"], [name, field]) for part in self._record.results)
        return [value for column in columns for value in column.to_pylist()]


def answer(winner: str | None, match: bool | None) -> str | None:
    """A winner that falls short of the threshold is no answer."""
    return None if match is False else winner


def winners_of(results: pa.RecordBatch) -> list[str | None]:
    return list(winners(results).to_pylist())

"""Holds probes until their matchers have answered."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from streamfuse.batch.merge import merge_batches
from streamfuse.runtime.join.submission import Submission, SubmittedRow, suppliers

Supply = tuple[tuple[Submission, frozenset[str]], ...]


@dataclass(frozen=True)
class Joined:
    """Probes whose scores came in the same submissions. With no `supply`, no active matcher had any."""

    supply: Supply
    ids: list[str]
    rows: list[Sequence[int]]  # of each probe, in each submission

    def batch(self) -> pa.RecordBatch:
        """A matcher that did not come in time has no column."""
        taken = zip(self.supply, zip(*self.rows, strict=True), strict=True)
        batch = merge_batches([submission.take(rows, matchers) for (submission, matchers), rows in taken])
        # In one order whoever came first, so that batches with the same columns can be coalesced.
        return batch.select(sorted(batch.schema.names))


@dataclass(slots=True)
class _Probe:
    due: float
    sources: list[SubmittedRow] = field(default_factory=list)
    given: set[str] = field(default_factory=set)


class Join:
    """A probe leaves when every active matcher has answered, or `deadline` seconds after the first did.

    Shadow matchers' scores leave with it if they are there. A probe that lacks only those stays for another
    `shadow_wait` seconds. `now` must never go back.
    """

    def __init__(self, deadline: float, shadow_wait: float = 0.0) -> None:
        self._deadline, self._shadow_wait = deadline, shadow_wait
        self.active: frozenset[str] = frozenset()
        self.wanted: frozenset[str] = frozenset()  # active or in shadow
        self._probes: OrderedDict[str, _Probe] = OrderedDict()
        self._shadow_dues: OrderedDict[str, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._probes)

    def __contains__(self, probe_id: str) -> bool:
        return probe_id in self._probes

    @property
    def awaited(self) -> frozenset[str]:
        """A probe with scores of all these does not wait."""
        return self.wanted if self._shadow_wait else self.active

    @property
    def next_due(self) -> float | None:
        if not self._probes:
            return None
        due = next(iter(self._probes.values())).due
        return min(due, next(iter(self._shadow_dues.values()), due))

    def expect(self, active: Collection[str], shadow: Collection[str], now: float) -> list[Joined]:
        """Set the matchers, also for the probes that are held. Gives those that need wait no longer."""
        self.active, self.wanted = frozenset(active), frozenset((*active, *shadow))
        return self._review(list(self._probes), now)

    def add(self, submission: Submission, rows: Sequence[int], now: float) -> list[Joined]:
        """Gives the probes that these rows complete."""
        for row in rows:
            probe_id, given = submission.ids[row], submission.digests[row]
            probe = self._probes.get(probe_id)
            if probe is None:
                probe = self._probes[probe_id] = _Probe(now + self._deadline)
            elif self.active.isdisjoint(probe.given) and not self.active.isdisjoint(given):
                # A shadow matcher that runs ahead must not shorten the others' time.
                probe.due = now + self._deadline
                self._probes.move_to_end(probe_id)
            probe.sources.append((submission, row))
            probe.given.update(given)
        return self._review(dict.fromkeys(submission.ids[row] for row in rows), now)

    def withdraw(self, submission: Submission) -> None:
        """Forget its scores for the probes that are still held."""
        for probe_id in self._probes.keys() & submission.ids:
            probe = self._probes[probe_id]
            probe.sources = [source for source in probe.sources if source[0] is not submission]
            probe.given = {name for own, row in probe.sources for name in own.digests[row]}
            if not probe.given >= self.active:
                self._shadow_dues.pop(probe_id, None)
            if not probe.sources:
                del self._probes[probe_id]

    def expire(self, now: float) -> list[Joined]:
        """Gives the probes whose time is up, as they are."""
        overdue = {}
        while (due := self.next_due) is not None and due <= now:
            probe_id, oldest = next(iter(self._probes.items()))
            probe_id = probe_id if oldest.due == due else next(iter(self._shadow_dues))
            overdue[probe_id] = self._remove(probe_id)
        return self._grouped(overdue)

    def _review(self, ids: Iterable[str], now: float) -> list[Joined]:
        complete, awaited = {}, self.awaited
        for probe_id in ids:
            given = self._probes[probe_id].given
            if given >= awaited:
                complete[probe_id] = self._remove(probe_id)
            elif given >= self.active:
                self._shadow_dues.setdefault(probe_id, now + self._shadow_wait)
            else:
                self._shadow_dues.pop(probe_id, None)
        return self._grouped(complete)

    def _remove(self, probe_id: str) -> _Probe:
        self._shadow_dues.pop(probe_id, None)
        return self._probes.pop(probe_id)

    def _grouped(self, probes: dict[str, _Probe]) -> list[Joined]:
        groups: dict[Supply, Joined] = {}
        for probe_id, probe in probes.items():
            found = [] if self.active.isdisjoint(probe.given) else list(suppliers(probe.sources))
            supply = tuple((submission, matchers & self.wanted) for submission, _, matchers in found)
            if supply not in groups:
                groups[supply] = Joined(supply, [], [])
            groups[supply].ids.append(probe_id)
            groups[supply].rows.append([row for _, row, _ in found])
        return list(groups.values())

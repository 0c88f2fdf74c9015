"""Answers single probes at once, and hands them to the partition later, many at a time.

A batch has a fixed cost of many probes. Since batch size changes no result, a probe can wait for its batch
if three things are certain: no check refuses it, no plugin fails on it, and the plan holds for the next.
Any other probe goes through the partition at once.
"""

import logging
import time
from typing import Literal

import numpy as np
import pyarrow as pa

from streamfuse.batch.probe import Probe
from streamfuse.connectors.memory.template import Template
from streamfuse.errors import StreamfuseError
from streamfuse.monitor import fold, learning
from streamfuse.monitor.screen import Screen, can_screen
from streamfuse.plugin.context import column_names
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.partition import Partition
from streamfuse.scoring.answer import Answer
from streamfuse.scoring.columns import admitted, open_columns
from streamfuse.scoring.context import LONGEST_SEGMENT
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.single.ranker import ProbeRanker
from streamfuse.scoring.single.reader import ProbeReader, is_readable

log = logging.getLogger(__name__)

# These bound the pause of the call that hands the probes over, and how late an alert can be.
MOST_PROBES, MOST_BYTES, MOST_SECONDS = 256, 16 * 2**20, 1.0
# A probe that waits is scored twice. Above this size, that costs more than a batch of one.
LARGEST_PROBE = 2**20


class Backlog:
    """For probes that fit one template. Call `flush` before any other use of the partition."""

    def __init__(self, partition: Partition, template: Template) -> None:
        self.template, self._partition = template, partition
        self._probes: list[Probe] = []
        self._snapshot = partition.store.snapshot  # that the probes follow
        self._plan: Plan | None = None
        self._ranker: ProbeRanker | None = None
        self._screen: Screen | None = None
        self._first, self._room, self._bytes, self._due = 0, 0, 0, 0.0
        self._segments: dict[str | None, int] = {}
        self._out: frozenset[str] | None = None

    def answer(self, probe: Probe) -> Answer | None:
        """None if the probe cannot wait. It has then not been taken."""
        has_room = 0 < len(self._probes) < self._room and self._bytes < MOST_BYTES
        if not (has_room and self._screen and time.monotonic() < self._due):
            self.flush()
            self._begin()
        # The screen is given back only if the probe is taken, since it remembers what it was shown.
        screen, self._screen = self._screen, None
        if not (self._ranker and screen) or probe.nbytes > LARGEST_PROBE:
            return None
        if answer := self._answer(probe, self._ranker, screen):
            self._probes.append(probe)
            self._screen, self._bytes = screen, self._bytes + probe.nbytes
        return answer

    def flush(self) -> None:
        """If it is interrupted, the probes wait on, unless they were committed."""
        if self._probes and self._partition.store.snapshot is self._snapshot:
            self._hand_over(self._probes)
        self._probes = []

    def _hand_over(self, probes: list[Probe]) -> None:
        """Should a built-in method fail on a probe after all, that must not block every later call."""
        try:
            list(self._partition.process([self.template.batch_of(probes)]))
        except StreamfuseError:
            if len(probes) == 1:
                log.exception("Probe %.80r was answered, but the monitor had to skip it.", probes[0].probe_id)
            else:
                for probe in probes:
                    self._hand_over([probe])

    def _begin(self) -> None:
        self._snapshot = _, plan, state = self._partition.store.snapshot
        if plan is not self._plan:
            local = isinstance(self._partition.engine, LocalEngine)  # a cluster could be gone by the flush
            self._ranker, self._plan = _ranker_for(plan, self.template) if local else None, plan
        self._screen, self._out = Screen(self._ranker, state) if self._ranker else None, None
        self._first, self._room = state["probes"], min(learning.room(plan, state), MOST_PROBES)
        self._bytes, self._due = 0, time.monotonic() + MOST_SECONDS
        self._segments = {name: row for row, name in enumerate(state["segments"])}

    @np.errstate(all="ignore")
    def _answer(self, probe: Probe, ranker: ProbeRanker, screen: Screen) -> Answer | None:
        plan, evidence, sequence = ranker.plan, ranker.evidence, self._first + len(self._probes)
        segment = _segment(probe.others[plan.by]) if plan.by in probe.others else None
        if segment is False or (segment not in self._segments and len(self._segments) <= fold.MAX_SEGMENTS):
            return None
        if (out := plan.out.get(segment, plan.out[None])) is not self._out:
            ranker.leave_out(out)
            self._out = out
        evidence.sequence[0], evidence.segment[0] = sequence, self._segments.get(segment, 0)
        label = ranker.reader.read(probe)
        try:
            best = screen.admits(probe, label) and ranker.rank(probe, label)
            if best and not screen.changes_quarantine():
                return Answer(*best, *ranker.decide(), probe.probe_id, sequence)
        except (ArithmeticError, ValueError, StreamfuseError):
            pass  # the partition will name the method at fault
        return None


def _ranker_for(plan: Plan, template: Template) -> ProbeRanker | None:
    context = set(column_names(plan.context_columns, plan.names)) & set(template.batch.schema.names)
    if context or not can_screen(plan):
        return None
    columns = open_columns(admitted(template.batch, plan), plan)
    if not is_readable(plan, columns):
        return None
    return ProbeRanker(plan, ProbeReader(plan, columns, template.layout))


def _segment(column: pa.Array) -> str | Literal[False] | None:
    """False for a value that is not plainly a segment's name."""
    value = column[0].as_py()
    if value is None or value == "":
        return None
    return str(value) if type(value) in (str, int) and len(str(value)) <= LONGEST_SEGMENT else False

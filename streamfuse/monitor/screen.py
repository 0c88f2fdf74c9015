"""Tells, a probe at a time, whether the monitor can afford to see it later."""

from collections.abc import Callable
from operator import call
from typing import Protocol, runtime_checkable

import numpy as np

from streamfuse.batch.probe import Probe
from streamfuse.monitor.input_checks import DECISIVE
from streamfuse.monitor.state import copy_state
from streamfuse.plugin import Evidence, State
from streamfuse.plugin.method import is_built_in
from streamfuse.scoring.checks.codes import CODES
from streamfuse.scoring.checks.spelling import by_loose_key, summarized
from streamfuse.scoring.checks.top import DEPTH
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.single_checks import ALIKE, CLEAR, Doubts, look_alike, screen
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.single.ranker import ProbeRanker


@runtime_checkable
class Rehearsing(Protocol):
    """A rule that can be run a probe at a time, at little cost."""

    def rehearsal(self, evidence: Evidence, state: State) -> Callable[[], bool]:
        """Each call takes in the one probe that `evidence` then holds, and says if an alert could change."""


def can_screen(plan: Plan) -> bool:
    """Other people's methods may fail on any probe, or read any part of its evidence."""
    rehearsed = all(isinstance(rule, Rehearsing) for rule in plan.rules if rule.quarantines)
    return rehearsed and all(map(is_built_in, plan.methods.values()))


class Screen:
    """It follows the ranker's probes from `state` on, in copies of its own. It is spent once it says no."""

    def __init__(self, ranker: ProbeRanker, state: State) -> None:
        plan, checks, self._reader = ranker.plan, state["observers"]["statistics.input"], ranker.reader
        assumed, listed = (
            np.array([not own.declared for own in plan.matchers]),
            self._reader.matchers["list"] >= 0,
        )
        spelled, shape = plan.ids != "different", (len(plan.matchers) + 1, DEPTH)
        self._doubts = Doubts(
            codes=CODES,
            signs=np.array([own.sign if own.missing is None else 0.0 for own in plan.matchers]),
            may_rise=assumed & listed & (checks["rising"] > -DECISIVE),
            may_be_reversed=assumed & (checks["mates_last"] > -DECISIVE),
            spelled=~ranker.evidence.shadow & spelled,
            recent=checks["forms"][: None if spelled and listed.any() else 0, 0].copy(),
            enrolled=by_loose_key(self._reader.index)[0],
            refs=np.full(shape, NO_REF, np.int32),
            loose=np.empty(shape, np.uint64),
            forms=np.empty(shape[0], np.uint64),
        )
        self._rehearsals = [
            rule.rehearsal(ranker.evidence, copy_state(state["observers"][f"rules.{rule.name}"]))
            for rule in plan.rules
            if rule.quarantines and isinstance(rule, Rehearsing)
        ]

    def changes_quarantine(self) -> bool:
        """Whether the probe that was just ranked could."""
        return any(map(call, self._rehearsals))

    def admits(self, probe: Probe, label: int) -> bool:
        """Whether it is certain that no input check refuses the probe that was just read."""
        reader, doubts, keys = self._reader, self._doubts, self._reader.lists.keys
        found = screen(doubts, reader.found, reader.text, keys, reader.lists.spans, probe.scores, label)
        if found != ALIKE:
            return found == CLEAR
        # The kernel cannot tell ids apart unless they are ASCII.
        loose, _ = summarized(reader.ids(int(doubts.refs.max()) + 1), doubts.refs)
        return not look_alike(doubts.refs, loose, keys, doubts.enrolled)

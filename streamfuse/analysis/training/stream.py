"""Runs labelled scores past a plan's learners, as a stream would, but without alerts or quarantines."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from streamfuse.monitor import fold, learning
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import score


def plans_in_force(plan: Plan, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Plan, int]]:
    """Each plan with the number of probes that it answers. The last has learned from them all."""
    plan = plan.with_rules(())
    now, answered = fold.resume(plan, fold.start(plan)), 0
    for batch in batches:
        while len(batch):
            piece = batch.slice(0, learning.room(now.plan, now.state))
            after = fold.observe(now.plan, now.state, score(piece, now.plan).evidence)
            batch, answered = batch.slice(len(piece)), answered + len(piece)
            if after.plan is not now.plan:
                yield now.plan, answered
                answered = 0
            now = after
    yield now.plan, answered
    yield fold.resume(now.plan, learning.learn(now.plan, now.state)).plan, 0


def learned_from(plan: Plan, batches: Iterable[pa.RecordBatch]) -> Plan:
    """The plan with what its learners make of these probes."""
    if not plan.with_rules(()).learners:
        return plan
    ((last, _),) = deque(plans_in_force(plan, batches), maxlen=1)
    return replace(last.with_rules(plan.rules), version=0)

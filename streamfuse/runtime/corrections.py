"""When a matcher is named, finds the answers since its fault began that would have differed without it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Ints
from streamfuse.monitor.labels import result_segments, winners
from streamfuse.plugin import Alert
from streamfuse.plugin.correction import Correction
from streamfuse.runtime.checkpoint import Checkpoint

# Of the whole stream. It bounds the work that one alert causes.
LOOK_BACK = 50_000

# The segment, or None for all, and the first and last sequence of probes that have been gone through.
Stretch = tuple[str | None, int, int]


def add_corrections(step: Checkpoint, results_from: Callable[[int], Iterable[pa.RecordBatch]]) -> None:
    """`results_from` gives, in order, the batches that hold a sequence or any later one."""
    _, plan, state = step.snapshot
    naming = {rule.name for rule in plan.rules if rule.quarantines}
    for alert in step.alerts:
        onset = alert.figures.get("onset")
        if not (
            alert.rule in naming and alert.state == "firing" and alert.matcher and isinstance(onset, int)
        ):
            continue
        first = max(onset, alert.sequence + 1 - LOOK_BACK, state["since"].get(alert.matcher, 0))
        # A fault that spreads from one segment to all is named twice, but each answer is corrected once.
        done = [
            own for own in state["corrected"].get(alert.matcher, ()) if own[2] > alert.sequence - LOOK_BACK
        ]
        for results in results_from(first):
            places = results["sequence"].to_numpy(), *result_segments(results, plan.by, state)
            wanted = _within(*places, [(alert.segment, first, alert.sequence)]) & ~_within(*places, done)
            step.corrections += _changed(results.filter(wanted), alert)
        done.append([alert.segment, first, alert.sequence])
        state = {**state, "corrected": {**state["corrected"], alert.matcher: done}}
        step.snapshot = step.snapshot._replace(state=state)


def _within(
    sequence: Ints, names: tuple[str | None, ...], segment: Ints, stretches: Iterable[Stretch]
) -> Bools:
    within = np.zeros(len(sequence), bool)
    for name, first, last in stretches:
        if name in names:
            within |= (
                (first <= sequence) & (sequence <= last) & (name is None or segment == names.index(name))
            )
    return within


def _changed(results: pa.RecordBatch, alert: Alert) -> Iterator[Correction]:
    if alert.matcher not in results["matchers"].type.names:
        return
    own = pc.struct_field(results["matchers"], [alert.matcher])
    without = {name: pc.struct_field(own, [f"{name}_without"]) for name in ("winner", "match")}
    # Answers of format 1 have no plan, and no winners without a matcher.
    rows = pa.record_batch(
        {
            "probe_id": results["probe_id"],
            "sequence": results["sequence"],
            "was": winners(results),
            "now": without["winner"],
            "was_match": results["match"],
            "now_match": without["match"],
        }
    ).filter(pc.and_(own.is_valid(), results["plan"].is_valid()))
    for row in rows.to_pylist():
        if row["was"] != row["now"] or bool(row["was_match"]) != bool(row["now_match"]):
            yield Correction(**row, alert=alert)

"""Turns stored results and their new labels into what the monitor needs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Bools, Ints
from streamfuse.plugin import Labels, State
from streamfuse.scoring.context import segments_of
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import MATCHER_RESULT, result_name


def late_labels(
    plan: Plan,
    state: State,
    results: pa.RecordBatch,
    truth: pa.Array,
    enrolled: pa.Array,
    retired: str | None = None,
) -> Labels:
    """Each row of `results` has the label in force so far, and gets the new one beside it.

    They are for the plan's matchers, or for one that is `retired`.
    """
    since = {retired: state["retired"][retired]["since"]} if retired else state["since"]
    names = (retired,) if retired else plan.names
    sequence, given = np.asarray(results["sequence"]), results["matchers"]
    by_matcher = [
        pc.struct_field(given, [name]) if name in given.type.names else pa.nulls(len(given), MATCHER_RESULT)
        for name in names
    ]

    def stacked(part: str) -> list[pa.Array]:
        return [pc.struct_field(matcher, part) for matcher in by_matcher]

    present = np.stack([matcher.is_valid() for matcher in by_matcher], axis=1)
    present &= sequence[:, None] >= [since[name] for name in names]
    toggled = zip(stacked("winner_with"), stacked("winner_without"), strict=True)
    other_winners = [pc.coalesce(*pair) for pair in toggled]
    segments, segment = result_segments(results, plan.by, state)
    rows = {name: row for row, name in enumerate(state["segments"])}
    return Labels(
        matchers=names,
        shadow=np.array([name not in plan.active for name in names]),
        segments=tuple(rows),
        latest=state["probes"] - 1,
        sequence=sequence,
        segment=np.array([rows.get(name, 0) for name in segments])[segment],
        old_truth=id_keys(results["truth"]),
        truth=id_keys(truth),
        old_unenrolled=_unenrolled(results["enrolled"]),
        unenrolled=_unenrolled(enrolled),
        winner=id_keys(winners(results)),
        other_winner=np.stack([id_keys(own) for own in other_winners], axis=1),
        present=present,
        top_id=np.stack([id_keys(ids) for ids in stacked("top_candidate")], axis=1) * present,
        top_wscore=np.where(present, np.stack(stacked("top_wscore"), axis=1), np.nan),
        counted=_counted(results["counted"], names) & present,
    )


def result_segments(
    results: pa.RecordBatch, by: str | None, state: State
) -> tuple[tuple[str | None, ...], Ints]:
    """As `segments_of`. Probes from before `by` was set have no segment, whatever their column held."""
    if by is None or (name := result_name(by)) not in results.schema.names:
        return segments_of(results, None)
    later = np.asarray(results["sequence"]) >= state["segments_since"]
    column = results[name].take(pa.array(np.arange(len(results)), mask=~later))
    return segments_of(pa.record_batch({name: column}), None if column.null_count == len(column) else name)


def winners(results: pa.RecordBatch) -> pa.Array:
    """Null for a probe that got no answer."""
    return pc.list_element(pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True), 0)


def _unenrolled(enrolled: pa.Array) -> Bools:
    return ~np.asarray(enrolled.fill_null(True))


def _counted(lists: pa.Array, names: tuple[str, ...]) -> AnyArray:
    counted = np.zeros((len(lists), len(names) + 1), bool)  # the last column takes retired matchers
    matchers = pc.index_in(lists.flatten(), pa.array(names)).fill_null(len(names))
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists))
    counted[rows, matchers] = True
    return counted[:, :-1]

"""Gathers the labelled probes of some batches into a ScoreSet."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.analysis.evaluation.cameras import Cameras, without_same_camera
from streamfuse.analysis.evaluation.scoreset import MateTable, ScoreGrid, ScoreSet, Task
from streamfuse.analysis.training.labelled import Mates
from streamfuse.arrays import AnyArray, Bools, Ints
from streamfuse.batch.validate import check_batch, probe_columns
from streamfuse.connectors.memory.source import Scores
from streamfuse.errors import InputError
from streamfuse.monitor.input_checks import checked
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.block import Block
from streamfuse.scoring.checks.spelling import as_spelled
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import draft_plan
from streamfuse.scoring.settings import Settings

MAX_SCORES = 100_000_000


def read_labelled(
    source: Scores,
    settings: Settings,
    registry: Registry,
    task: Task | None,
    matchers: Sequence[str] = (),
    cameras: Cameras | None = None,
) -> ScoreSet:
    """`matchers` puts them in another order than the source's."""
    plan = draft_plan(settings, matchers or source.matchers, registry)
    batches = checked(source.batches(), plan, source.mates)
    if cameras is not None:
        if source.mates is not None:
            raise InputError("cameras needs one label for each probe: its person.")
        batches = without_same_camera(batches, cameras)
    return read_scores(
        batches,
        plan,
        as_spelled(source.mates, plan.ids),
        task or cast(Task | None, source.task),
        source.judged,
    )


def read_scores(
    batches: Iterable[pa.RecordBatch],
    plan: Plan,
    mates: Mates | None = None,
    task: Task | None = None,
    judged: Mates | None = None,
) -> ScoreSet:
    """Of the plan, only the matchers' names, directions and missing values count here."""
    kept, unlabelled, cells = [], 0, 0
    pools: list[pa.Array] = []
    references, raws, empties = [], [], []
    dense = np.zeros(len(plan.matchers), bool)
    unanswered = {probe: bool(own) for probe, own in (judged or {}).items()}
    for batch in batches:
        check_batch(batch, plan.names)
        for probe in probe_columns(batch)["probe_id"].to_pylist() if unanswered else ():
            unanswered.pop(probe, None)
        labelled = batch.filter(_labelled(batch, mates))
        unlabelled += len(batch) - len(labelled)
        if not len(labelled):
            continue
        kept.append(labelled)
        first_ref = sum(map(len, pools))
        for found in all_comparisons(labelled, plan):
            references.append(np.where(found.refs < 0, -1, found.refs.astype(np.int64) + first_ref))
            raws.append(found.raw)
            empties.append(_empty(found.block)[:, found.probes])
            cells += found.raw.size
            if cells > MAX_SCORES:
                raise InputError(
                    f"The input has more than {MAX_SCORES:,} scores. Use a sample of its probes."
                )
        pools.append(found.block.columns.pool.ids)
        dense[list(found.block.columns.dense)] = True
    if not kept:
        raise InputError(
            "No probe has a label, so errors cannot be counted. Give a truth column, or --truth FILE, or "
            "--truth same-id where a probe's mate has the probe's id."
        )

    owners, mate_ids, mate_counts, grades = _labels(kept, mates)
    ids, (pooled, person, mate) = _numbered([pa.concat_arrays(pools), owners, mate_ids])
    pooled = np.append(pooled, -1)
    pairs = np.repeat(np.arange(len(person)), mate_counts) * len(ids) + mate
    table = MateTable(np.sort(pairs), grades[np.argsort(pairs)], len(ids))
    grids, start = [], 0
    for refs, raw in zip(references, raws, strict=True):
        probes, candidates = np.arange(start, start + len(refs)), pooled[refs]
        grids.append(ScoreGrid(probes, candidates, table.look_up(probes, candidates), raw))
        start += len(refs)
    empty = np.concatenate(empties, axis=1)
    return ScoreSet(
        plan,
        kept,
        grids,
        ids,
        person,
        mate_counts,
        empty,
        unlabelled,
        unanswered,
        task,
        dense,
        mates,
        table,
    )


def _labelled(batch: pa.RecordBatch, mates: Mates | None) -> Bools:
    probes = probe_columns(batch)
    if mates is not None:
        return np.array([probe in mates for probe in probes["probe_id"].to_pylist()], bool)
    return np.asarray(pc.or_(probes["truth"].is_valid(), pc.invert(probes["enrolled"].fill_null(True))))


def _labels(batches: list[pa.RecordBatch], mates: Mates | None) -> tuple[pa.Array, pa.Array, Ints, AnyArray]:
    """Each probe's person, all the probes' mates end to end, how many each has, and their grades."""
    columns = [probe_columns(batch) for batch in batches]
    probes, truth = (pa.concat_arrays([own[name] for own in columns]) for name in ("probe_id", "truth"))
    # The mark keeps a probe apart from a candidate that happens to have its id.
    themselves = pc.binary_join_element_wise("\0", probes, "")
    if mates is None:
        counts = np.asarray(truth.is_valid(), np.int64)
        return pc.coalesce(truth, themselves), truth.drop_null(), counts, np.ones(counts.sum(), bool)
    own = [mates[probe] for probe in probes.to_pylist()]
    return (
        themselves,
        pa.array([mate for some in own for mate in some], pa.string()),
        np.array(list(map(len, own))),
        np.array([grade for some in own for grade in some.values()], np.float64),
    )


def _numbered(groups: list[pa.Array]) -> tuple[pa.Array, list[Ints]]:
    ids = pc.unique(pa.chunked_array(groups)).sort()
    return ids, [np.asarray(pc.index_in(group, ids), np.int64) for group in groups]


def _empty(block: Block) -> Bools:
    empty = np.zeros((len(block.scans), block.size), bool)
    for number, invalid in zip(block.columns.listed, block.union.invalid, strict=True):
        empty[number] = (block.scans[number].valid + invalid == 0) & ~block.columns.absent[number, block.span]
    return empty

"""Gathers the labelled probes of some batches into a ScoreSet."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.analysis.evaluation.scoreset import ScoreGrid, ScoreSet, Task
from streamfuse.analysis.training.labelled import Mates
from streamfuse.arrays import Bools, Ints
from streamfuse.batch.validate import check_batch, probe_columns
from streamfuse.errors import InputError
from streamfuse.scoring.block import Block
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.plan import Plan

MAX_SCORES = 100_000_000


def read_scores(
    batches: Iterable[pa.RecordBatch], plan: Plan, mates: Mates | None = None, task: Task | None = None
) -> ScoreSet:
    """Of the plan, only the matchers' names, directions and missing values count here."""
    kept, unlabelled, cells = [], 0, 0
    pools: list[pa.Array] = []
    references, raws, empties = [], [], []
    dense = np.zeros(len(plan.matchers), bool)
    for batch in batches:
        check_batch(batch, plan.names)
        labelled = batch.filter(_labelled(batch, mates))
        unlabelled += len(batch) - len(labelled)
        if not len(labelled):
            continue
        kept.append(labelled)
        first_ref = sum(map(len, pools))
        for trials in all_comparisons(labelled, plan):
            references.append(np.where(trials.refs < 0, -1, trials.refs.astype(np.int64) + first_ref))
            raws.append(trials.raw)
            empties.append(_empty(trials.block)[:, trials.probes])
            cells += trials.raw.size
            if cells > MAX_SCORES:
                raise InputError(
                    f"The input has more than {MAX_SCORES:,} scores. Use a sample of its probes."
                )
        pools.append(trials.block.columns.pool.ids)
        dense[list(trials.block.columns.dense)] = True
    if not kept:
        raise InputError(
            "No probe has a label, so errors cannot be counted. Give a truth column, or --truth FILE, or "
            "--truth same-id where a probe's mate has the probe's id."
        )

    owners, mate_ids, mate_counts = _labels(kept, mates)
    ids, (pooled, person, mate) = _numbered([pa.concat_arrays(pools), owners, mate_ids])
    pooled = np.append(pooled, -1)
    pairs = np.sort(np.repeat(np.arange(len(person)), mate_counts) * len(ids) + mate)
    grids, start = [], 0
    for refs, raw in zip(references, raws, strict=True):
        probes, candidates = np.arange(start, start + len(refs)), pooled[refs]
        is_mate = np.isin(probes[:, None] * len(ids) + candidates, pairs) & (candidates >= 0)
        grids.append(ScoreGrid(probes, candidates, is_mate, raw))
        start += len(refs)
    empty = np.concatenate(empties, axis=1)
    return ScoreSet(plan, kept, grids, ids, person, mate_counts, empty, unlabelled, task, dense, mates)


def _labelled(batch: pa.RecordBatch, mates: Mates | None) -> Bools:
    probes = probe_columns(batch)
    if mates is not None:
        return np.array([probe in mates for probe in probes["probe_id"].to_pylist()], bool)
    return np.asarray(pc.or_(probes["truth"].is_valid(), pc.invert(probes["enrolled"].fill_null(True))))


def _labels(batches: list[pa.RecordBatch], mates: Mates | None) -> tuple[pa.Array, pa.Array, Ints]:
    """Each probe's person, all the probes' mates end to end, and how many each has."""
    columns = [probe_columns(batch) for batch in batches]
    probes, truth = (pa.concat_arrays([own[name] for own in columns]) for name in ("probe_id", "truth"))
    # The mark keeps a probe apart from a candidate that happens to have its id.
    themselves = pc.binary_join_element_wise("\0", probes, "")
    if mates is None:
        return pc.coalesce(truth, themselves), truth.drop_null(), np.asarray(truth.is_valid(), np.int64)
    own = [mates[probe] for probe in probes.to_pylist()]
    return (
        themselves,
        pa.array([mate for some in own for mate in some], pa.string()),
        np.array(list(map(len, own))),
    )


def _numbered(groups: list[pa.Array]) -> tuple[pa.Array, list[Ints]]:
    ids = pc.unique(pa.chunked_array(groups)).sort()
    return ids, [np.asarray(pc.index_in(group, ids), np.int64) for group in groups]


def _empty(block: Block) -> Bools:
    empty = np.zeros((len(block.scans), block.size), bool)
    for number, invalid in zip(block.columns.listed, block.union.invalid, strict=True):
        empty[number] = (block.scans[number].valid + invalid == 0) & ~block.columns.absent[number, block.span]
    return empty

"""Takes from a block what the monitor needs to know."""

from functools import partial

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, Refs, frozen
from streamfuse.plugin import Status
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block
from streamfuse.scoring.kernels.ids import scrambled
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.ranking import Ranking

IMPOSTOR_DRAWS = 16


def evidence_depth(plan: Plan) -> int:
    return max(EVIDENCE_DEPTH, *(matcher.wscore.depth or 0 for matcher in plan.matchers))


def row_evidence(plan: Plan, block: Block, ranking: Ranking) -> dict[str, AnyArray]:
    """The fields of `Evidence` that need no label, and `top_refs` for naming each matcher's leader."""
    columns, scans = block.columns, block.scans
    count, mean, std, low, low_refs = (
        np.stack([getattr(found, part) for found in scans], axis=1)
        for part in ("valid", "mean", "std", "low", "low_refs")
    )
    top_refs = np.stack([found.top_refs[:, :EVIDENCE_DEPTH] for found in scans], axis=1)
    absent = columns.absent[:, block.span].T
    dense, invalid = np.zeros(count.shape, bool), np.zeros(count.shape, np.int64)
    invalid[:, list(columns.listed)] = block.union.invalid.T
    for number, column in columns.dense.items():
        dense[:, number] = ~absent[:, number]
        invalid[:, number] = (column.matrix.shape[1] - count[:, number]) * dense[:, number]

    status = np.where(ranking.fallback, Status.FALLBACK, Status.SCORED).astype(np.int8)
    status[count == 0] = Status.EMPTY
    status[(count == 0) & (absent | (invalid > 0))] = Status.FAILED
    status[columns.late[:, block.span].T] = Status.LATE
    return {
        "status": status,
        "dense": dense,
        "count": count,
        "invalid": invalid,
        "mean": mean,
        "std": std,
        "min": low,
        "min_id": columns.pool.keys[low_refs],
        "top_scores": np.stack([found.top[:, :EVIDENCE_DEPTH] for found in scans], axis=1),
        "top_ids": columns.pool.keys.take(top_refs),
        "top_refs": top_refs[:, :, 0],
        "lacks": _lacks(block, dense, count, top_refs[:, :, 0]),
        "top_wscore": np.stack([_top_wscore(plan, block, number) for number in range(len(scans))], axis=1),
    }


def mate_scores(block: Block, truth: Keys, truth_refs: Refs) -> Floats:
    """Probes x matchers."""
    probes = np.arange(block.size)
    scores = block.dense_scores(probes, truth_refs[:, None].copy())[:, :, 0].T
    if block.columns.listed:
        is_mate = (block.columns.pool.keys[block.union.refs] == truth[:, None]) & (truth[:, None] != 0)
        listed = block.union.scores[:, probes, is_mate.argmax(axis=1)].T
        scores[:, list(block.columns.listed)] = np.where(is_mate.any(axis=1)[:, None], listed, np.nan)
    return scores


def impostor_sample(block: Block, probe_keys: Keys, truth_refs: Refs, labelled: AnyArray) -> Floats:
    """Probes x draws x matchers. The draws follow from the probe's id, so a replay repeats them."""
    seeds: AnyArray = scrambled(probe_keys)[:, None] + np.arange(IMPOSTOR_DRAWS, dtype=np.uint64)
    draws = scrambled(seeds)
    refs = (draws % np.uint64(max(block.columns.index.size, 1))).astype(np.int32)
    refs[(refs == truth_refs[:, None]) | ~labelled[:, None]] = -1
    return block.dense_scores(np.arange(block.size), refs).transpose(1, 2, 0)


def _lacks(block: Block, dense: Bools, count: Ints, leaders: Refs) -> Bools:
    columns = block.columns
    if not columns.dense or (not columns.listed and (count == columns.index.size).all()):
        return np.zeros((*dense.shape, dense.shape[1]), bool)
    scores = block.dense_scores(np.arange(block.size), leaders.copy()).transpose(1, 0, 2)
    return np.asarray(np.isnan(scores) & dense[:, :, None] & (leaders >= 0)[:, None, :])


def _top_wscore(plan: Plan, block: Block, number: int) -> Floats:
    found, wscore = block.scans[number], plan.matchers[number].wscore
    top = partial(np.ascontiguousarray, found.top[:, : wscore.depth])
    rows = block.rows(number, slice(None), top, partial(block.ids, found.top_refs[:, :1]))
    leaders = frozen(found.top[:, :1].copy())
    return np.where(found.valid > 0, calls.normalized(wscore, leaders, rows)[:, 0], np.nan)

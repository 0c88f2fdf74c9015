"""Takes from a block what the monitor needs to know."""

from functools import partial

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, Refs, frozen
from streamfuse.plugin import Normalizer, Rows, Status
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
        np.array([getattr(found, part) for found in scans]).T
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
        "top_wscore": _top_wscores(plan, block),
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


def _top_wscores(plan: Plan, block: Block) -> Floats:
    """Matchers with the same options share one call, as if their rows were more probes."""
    groups: dict[Normalizer, list[int]] = {}
    for number, matcher in enumerate(plan.matchers):
        groups.setdefault(matcher.wscore, []).append(number)
    wscores = np.empty((block.size, len(plan.matchers)))
    for wscore, numbers in groups.items():
        scans = [block.scans[number] for number in numbers]
        top = np.concatenate([found.top[:, : wscore.depth] for found in scans])
        count, mean, std, low = np.concatenate(
            [(own.valid, own.mean, own.std, own.low) for own in scans], axis=1
        )
        leaders, no_ids = frozen(top[:, :1].copy()), partial(np.full, (len(top), 1), None)
        rows = Rows(count=count, mean=mean, std=std, low=low, high=leaders, top=top.view, ids=no_ids)
        found = np.where(count > 0, calls.normalized(wscore, leaders, rows)[:, 0], np.nan)
        wscores[:, numbers] = found.reshape(len(numbers), -1).T
    return wscores

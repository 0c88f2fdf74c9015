"""Evidence for a learner inside a chain: it must learn from the scores that it gets, which are not raw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamfuse.arrays import AnyArray, Floats, Keys, frozen
from streamfuse.plugin import Evidence, Normalizer, Rows
from streamfuse.plugin.chain import chained, steps_of
from streamfuse.plugin.evidence import EVIDENCE_DEPTH, is_mate
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block
from streamfuse.scoring.comparisons import whole_comparisons
from streamfuse.scoring.plan import Plan

FIELDS = ("mean", "std", "min", "min_id", "top_scores", "top_ids", "mate_score")


def step_inputs(plan: Plan, block: Block, truth: Keys) -> Iterator[dict[str, AnyArray]]:
    """For runs of the block's probes, what goes among the evidence's clues."""
    later = {key: places for key, places in plan.learning_steps.items() if places[1]}
    nobody = np.zeros((len(plan.matchers), block.size), bool)
    for found in whole_comparisons(plan, block, np.arange(block.size), nobody) if later else ():
        keys = block.columns.pool.keys[found.refs]
        clues: dict[str, AnyArray] = {}
        for key, (number, step) in later.items():
            earlier = steps_of(plan.matchers[number].normalizer)[:step]
            scores = after_steps(earlier, frozen(found.raw[number]), found.rows[number])
            figures = _figures(scores, keys, truth[found.probes])
            clues |= {f"{key} {name}": values for name, values in zip(FIELDS, figures, strict=True)}
        yield clues


def after_steps(steps: Sequence[Normalizer], raw: Floats, rows: Rows) -> Floats:
    """`raw` holds whole rows."""
    earlier = chained(steps)
    results = calls.normalized(earlier, raw, rows.with_scores(raw, earlier.depth))
    return np.where(np.isnan(raw), np.nan, results)


def with_inputs(evidence: Evidence, key: str) -> Evidence:
    """One matcher's evidence, as that step must see it. Other raw scores are withheld."""
    return replace(
        evidence,
        impostor_sample=evidence.impostor_sample[:, :0],
        contender_scores=np.full(evidence.contender_scores.shape, np.nan),
        **{name: evidence.clues[f"{key} {name}"][:, None] for name in FIELDS},
    )


def _figures(scores: Floats, keys: Keys, truth: Keys) -> tuple[AnyArray, ...]:
    padding = (0, 0), (0, max(EVIDENCE_DEPTH - scores.shape[1], 0))
    keys = np.pad(keys * ~np.isnan(scores), padding)
    scores = np.pad(scores, padding, constant_values=np.nan)
    order = np.lexsort((keys, -scores), axis=1)
    # Sorted first, so that sums cannot depend on the order of the candidates.
    scores, keys = np.take_along_axis(scores, order, axis=1), np.take_along_axis(keys, order, axis=1)
    rows = Rows.of(scores)
    return (
        rows.mean[:, 0],
        rows.std[:, 0],
        rows.min[:, 0],
        np.take_along_axis(keys, rows.count.astype(np.int64) - 1, axis=1)[:, 0],
        scores[:, :EVIDENCE_DEPTH].copy(),
        keys[:, :EVIDENCE_DEPTH].copy(),
        np.fmax.reduce(np.where(is_mate(keys, truth[:, None]), scores, np.nan), axis=1),
    )

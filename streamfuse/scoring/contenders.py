"""The few candidates of each probe that a learner gets to see. They do not depend on `top`."""

import numpy as np

from streamfuse.arrays import Floats, Keys
from streamfuse.plugin import Learner
from streamfuse.plugin.evidence import BEST_CONTENDERS, CONTENDERS
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.kernels.contenders import pick_contenders
from streamfuse.scoring.kernels.order import Best
from streamfuse.scoring.plan import Plan


def places_wanted(plan: Plan) -> int:
    """How many of the best candidates have to be found."""
    return max(plan.top, BEST_CONTENDERS) if isinstance(plan.fuser, Learner) else plan.top


def contenders(comparisons: Comparisons, best: Best) -> tuple[Keys, Floats, Floats]:
    """The fields of `Evidence`: ids, raw scores and fused scores. Other fusers get none."""
    block, (matchers, probes, _) = comparisons.block, comparisons.raw.shape
    if not isinstance(comparisons.plan.fuser, Learner):
        return np.empty((probes, 0), np.uint64), np.empty((probes, matchers, 0)), np.empty((probes, 0))
    at = block.select(comparisons.probes)
    leaders = block.columns.pool.keys[np.stack([found.top_refs[at, :2] for found in block.scans], axis=2)]
    ids, scores = np.zeros((probes, CONTENDERS), np.uint64), np.full((probes, matchers, CONTENDERS), np.nan)
    cells, keys = best.cells[:, :BEST_CONTENDERS].copy(), comparisons.full_ballot.keys
    pick_contenders(
        cells, np.ascontiguousarray(leaders), comparisons.counted, keys, comparisons.raw, ids, scores
    )
    return ids, scores, best.scores[:, :BEST_CONTENDERS]

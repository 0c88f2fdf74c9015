"""A fixed-size, uniform sample of the stream's probes, for quantiles.

It keeps the probes whose hashed sequence numbers are lowest. Such samples merge, do not depend on batch
boundaries, and need no scale. Quantiles are exact up to 1,024 probes; beyond, the standard error of a
quantile's rank is at most 0.5 / sqrt(1024), or 1.6 points.
"""

import numpy as np

from streamfuse.arrays import Floats, Ints
from streamfuse.plugin import State
from streamfuse.scoring.kernels.ids import scrambled

SIZE = 1024
QUANTILES = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}


def empty_sample(*shape: int) -> State:
    return {"priority": np.empty(0, np.uint64), "values": np.empty((0, *shape))}


def merge_sample(sample: State, sequence: Ints, values: Floats) -> State:
    priority = scrambled(sequence.astype(np.uint64))
    if len(sample["priority"]) == SIZE:
        entering = priority < sample["priority"][-1]
        if not entering.any():
            return sample
        priority, values = priority[entering], values[entering]
    priority = np.concatenate([sample["priority"], priority])
    kept = np.argsort(priority, kind="stable")[:SIZE]
    return {"priority": priority[kept], "values": np.concatenate([sample["values"], values])[kept]}


def quantiles(values: Floats) -> dict[str, float] | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())).tolist(), strict=True))

"""Running totals of what each matcher says, whose differences show how it is doing now.

The summary cannot show that: its figures cover the stream's whole life.
"""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Floats
from streamfuse.runtime.checkpoint import Checkpoint


class Totals(NamedTuple):
    """Since this process started, with one entry per matcher."""

    probes: Floats
    failing: Floats  # failed or late
    backing: Floats  # its first candidate won
    wscores: Floats
    wscore_sum: Floats


class Tally:
    """`take` only queues results, to spare the scoring thread. Call `totals` often, to clear the queue."""

    def __init__(self, matchers: int) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[pa.RecordBatch] = deque()
        self._totals = np.zeros((len(Totals._fields), matchers))

    def take(self, checkpoint: Checkpoint) -> None:
        self._waiting += (results.select(["candidates", "matchers"]) for results in checkpoint.results)

    def totals(self) -> Totals:
        with self._lock:
            if self._waiting:
                self._add(pa.concat_batches([self._waiting.popleft() for _ in range(len(self._waiting))]))
            return Totals(*self._totals)

    def _add(self, results: pa.RecordBatch) -> None:
        winners = pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True).flatten()
        matchers = results["matchers"].flatten()
        more = [
            Totals(
                probes=pc.count(own, "all").as_py(),
                failing=pc.is_in(own.field("status"), pa.array(["failed", "late"])).true_count,
                backing=pc.equal(own.field("top_candidate"), winners).true_count,
                wscores=pc.count(own.field("top_wscore")).as_py(),
                wscore_sum=pc.sum(own.field("top_wscore"), min_count=0).as_py(),
            )
            for own in matchers
        ]
        self._totals = self._totals + np.array(more).T

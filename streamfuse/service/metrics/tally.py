"""Running totals of what each matcher says, whose differences show how it is doing now.

The summary cannot show that: its figures cover the stream's whole life.
"""

import threading
from collections import deque
from itertools import groupby
from operator import add
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.runtime.checkpoint import Checkpoint


class Totals(NamedTuple):
    """Of one matcher, since this process started."""

    probes: float = 0
    failing: float = 0  # failed or late
    backing: float = 0  # its first candidate won
    wscores: float = 0
    wscore_sum: float = 0


class Tally:
    """`take` only queues results, to spare the scoring thread. Call `totals` often, to clear the queue."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[pa.RecordBatch] = deque()
        self._probes = 0
        self._totals: dict[str, Totals] = {}

    def take(self, checkpoint: Checkpoint) -> None:
        self._waiting += (results.select(["candidates", "matchers"]) for results in checkpoint.results)

    def totals(self) -> tuple[int, dict[str, Totals]]:
        """How many probes there were, and the totals of each matcher that was asked about any."""
        with self._lock:
            batches = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for _, alike in groupby(batches, lambda results: results.schema):
                self._add(pa.concat_batches(list(alike)))
            return self._probes, dict(self._totals)

    def _add(self, results: pa.RecordBatch) -> None:
        winners = pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True).flatten()
        self._probes += len(results)
        for name, own in zip(results["matchers"].type.names, results["matchers"].flatten(), strict=True):
            more = Totals(
                probes=len(own),
                failing=pc.is_in(own.field("status"), pa.array(["failed", "late"])).true_count,
                backing=pc.equal(own.field("top_candidate"), winners).true_count,
                wscores=pc.count(own.field("top_wscore")).as_py(),
                wscore_sum=pc.sum(own.field("top_wscore"), min_count=0).as_py(),
            )
            self._totals[name] = Totals(*map(add, self._totals.get(name, Totals()), more))

"""What the checks look at: the top of every list of a batch, and its labels."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Array, Floats, Ints, Keys, Refs
from streamfuse.scoring.checks.spelling import Mates, summarized
from streamfuse.scoring.columns import Columns
from streamfuse.scoring.kernels.ids import NO_REF, id_keys
from streamfuse.scoring.kernels.scan import Scan
from streamfuse.scoring.plan import Plan

# How far down each list the checks look. To compare every entry would cost as much as scoring it.
DEPTH = 5


class Top:
    """Arrays are probes x matchers, and made when first asked for. Distances are negated."""

    def __init__(
        self,
        plan: Plan,
        columns: Columns,
        scans: Sequence[Sequence[Scan]],
        probes: Mapping[str, pa.Array],
        mates: Mates | None,
    ) -> None:
        self.plan, self.columns, self.probes, self._mates = plan, columns, probes, mates
        self.size = len(probes["probe_id"])
        self._by_matcher = list(zip(*scans, strict=True))
        # A matcher on trial must not cost anyone an answer.
        self.active = [number for number, own in enumerate(plan.matchers) if not own.shadow]

    def scores(self, number: int, rows: Ints) -> Floats:
        """One matcher's best scores for some probes."""
        return np.concatenate([scan.top[:, :DEPTH] for scan in self._by_matcher[number]])[rows]

    @cached_property
    def count(self) -> Ints:
        return self._table([scan.valid for own in self._by_matcher for scan in own])

    @cached_property
    def worst(self) -> Floats:
        return self._table([scan.low for own in self._by_matcher for scan in own])

    @cached_property
    def best(self) -> Floats:
        return self._table([scan.top[:, 0] for own in self._by_matcher for scan in own])

    @cached_property
    def leaders(self) -> Refs:
        return self._table([scan.top_refs[:, 0] for own in self._by_matcher for scan in own])

    @cached_property
    def last(self) -> Refs:
        return self._table([scan.low_refs for own in self._by_matcher for scan in own])

    @cached_property
    def refs(self) -> Refs:
        """Probes x matchers x DEPTH, of the active matchers."""
        refs = np.full((self.size, len(self._by_matcher), DEPTH), NO_REF, np.int32)
        for number in self.active:
            np.concatenate(
                [scan.top_refs[:, :DEPTH] for scan in self._by_matcher[number]], out=refs[:, number]
            )
        return refs

    @cached_property
    def keys(self) -> Keys:
        return self.columns.pool.keys.take(self.refs)

    @cached_property
    def summary(self) -> tuple[Keys, Keys]:
        """The loose keys and the forms of `refs`."""
        return summarized(self.columns.pool.ids, self.refs)

    @cached_property
    def labels(self) -> tuple[Ints, pa.Array]:
        """Each label's probe, in order, and its id."""
        if self._mates is None:
            truth = self.probes["truth"]
            if truth.null_count == len(truth):
                return np.empty(0, np.int64), truth[:0]
            return np.flatnonzero(truth.is_valid()), truth.drop_null()
        own = [self._mates.get(probe, ()) for probe in self.probes["probe_id"].to_pylist()]
        ids = pa.array([mate for some in own for mate in some], pa.string())
        return np.repeat(np.arange(len(own)), list(map(len, own))), ids

    @cached_property
    def label_keys(self) -> Keys:
        return id_keys(self.labels[1])

    def _table(self, pieces: list[Array]) -> Array:
        return cast(Array, np.concatenate(pieces).reshape(len(self._by_matcher), self.size).T)

"""What a normalizer knows about each probe's row of scores."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from streamfuse.arrays import AnyArray, Floats, frozen
from streamfuse.plugin.context import Context


class Rows:
    """One matcher's scores for some probes, with distances already negated so that higher is better.

    `count`, `mean`, `std` (population), `min` and `max` describe each probe's valid scores. They have shape
    (probes, 1), so they broadcast against the scores. All but `count` are NaN for a probe without scores.
    The arrays in `context` have that shape too.
    """

    def __init__(
        self,
        *,
        count: Floats,
        mean: Floats,
        std: Floats,
        low: Floats,
        high: Floats,
        top: Callable[[], Floats],
        ids: Callable[[], AnyArray],
        context: Mapping[str, AnyArray] | None = None,
    ) -> None:
        self.context = Context(
            (name, frozen(np.reshape(own, (-1, 1)))) for name, own in (context or {}).items()
        )
        columns = [column.reshape(-1, 1) for column in (count, mean, std, low, high)]
        for column in columns:  # each is a new view already
            column.setflags(write=False)
        self.count, self.mean, self.std, self.min, self.max = columns
        self._top = top
        self._ids = ids

    @cached_property
    def top(self) -> Floats:
        """Each probe's best `Normalizer.depth` scores (all, if that is None), best first, padded with NaN."""
        return frozen(self._top())

    @cached_property
    def ids(self) -> AnyArray:
        """The candidate id of every cell of the scores being normalized, as objects; None for padding."""
        return frozen(self._ids())

    @classmethod
    def of(
        cls,
        scores: Floats,
        depth: int | None = None,
        ids: Callable[[], AnyArray] | None = None,
        context: Mapping[str, AnyArray] | None = None,
    ) -> "Rows":
        """The rows of a whole probes x gallery matrix, in plain NumPy. NaN is a missing score."""
        valid = ~np.isnan(scores)
        count = valid.sum(axis=1).astype(np.float64)
        low, high = np.fmin.reduce(scores, axis=1), np.fmax.reduce(scores, axis=1)
        # Measured from the row's minimum, equal scores have exactly no spread.
        above = scores - low[:, None]
        with np.errstate(invalid="ignore"):
            rise = row_sum(above)[:, 0] / count
            std = np.sqrt(row_sum((above - rise[:, None]) ** 2)[:, 0] / count)

        def column_numbers() -> AnyArray:
            return np.broadcast_to(np.arange(scores.shape[1]).astype(str).astype(object), scores.shape)

        return cls(
            count=count,
            mean=low + rise,
            std=std,
            low=low,
            high=high,
            top=lambda: best_first(scores, depth),
            ids=ids or column_numbers,
            context=context,
        )

    def with_scores(self, scores: Floats, depth: int | None = None) -> "Rows":
        """The same probes and candidates with other whole rows."""
        return Rows.of(scores, depth, lambda: self.ids, self.context)


def best_first(scores: Floats, depth: int | None = None) -> Floats:
    ordered = -np.sort(-scores, axis=1)[:, :depth]
    padding = 0 if depth is None else depth - ordered.shape[1]
    return np.pad(ordered, ((0, 0), (0, padding)), constant_values=np.nan)


def row_sum(values: Floats) -> Floats:
    """Each row's sum without its NaN, with shape (probes, 1), and the same bits however the row is padded.

    np.sum rounds differently at each width, and the padding depends on the other probes in the batch.
    """
    return np.nancumsum(values, axis=1)[:, -1:]

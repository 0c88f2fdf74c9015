"""What a fuser is handed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamfuse.arrays import Bools, Floats, Keys, frozen
from streamfuse.plugin.context import EACH_MATCHER, Context
from streamfuse.plugin.rows import Rows


@dataclass(frozen=True)
class Ballot:
    """Every matcher's view of the same candidates. Arrays are read-only, matchers x probes x candidates.

    - `scores`: normalized. An unlisted candidate holds the normalizer's lowest value.
    - `listed`: whether the matcher gave the candidate a score.
    - `counted`, of shape (matchers, probes, 1): false where the matcher failed, was late, found nothing
      or is in quarantine. It then lists nothing, and its scores and weight are 0.
    - `weights`, of the same shape.
    - `rows`: what each matcher's normalizer knows of its raw scores.

    Results for padding cells, which no matcher lists, are ignored.
    """

    matchers: tuple[str, ...]
    scores: Floats
    listed: Bools
    counted: Bools
    weights: Floats
    rows: Sequence[Rows]
    _keys: Callable[[], Keys] = field(repr=False)
    _ranks: Callable[[], Floats] = field(repr=False)
    _log_survival: Callable[[], Floats] = field(repr=False)

    @cached_property
    def context(self) -> Context:
        """Each of shape (probes, 1) or, for a name with "{matcher}", (matchers, probes, 1)."""
        return Context(
            (
                name,
                frozen(np.stack([own.context[name] for own in self.rows])) if EACH_MATCHER in name else first,
            )
            for name, first in self.rows[0].context.items()
        )

    @cached_property
    def keys(self) -> Keys:
        """Probes x candidates: each id's hash, as in `Evidence`.

        To a `monotonic` fuser, 0 stands for every candidate that is not here: give it the best that any gets.
        """
        return frozen(self._keys())

    @cached_property
    def ranks(self) -> Floats:
        """Ranks by raw score, from 1; equal scores share their mean rank; NaN if unlisted.

        Only for a fuser that is not `monotonic`, since ranks need whole rows.
        """
        return frozen(self._ranks())

    @cached_property
    def log_survival(self) -> Floats:
        """log(1 - score) without rounding to log(0); 0 if unlisted. For scores between 0 and 1."""
        return frozen(self._log_survival())

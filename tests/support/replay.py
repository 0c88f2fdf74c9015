"""Long streams drawn from a score set that was scored once in each of its forms."""

from dataclasses import replace

import numpy as np

from streamfuse.analysis.faults import FAULTS
from tests.support.detection import ARRAYS, joined, witness

SITES = 30


class Replay:
    """A stream is an array of probes x matchers, of rows in a pool of evidence.

    Evidence about one matcher does not depend on the others, so each can be in a form of its own.
    """

    def __init__(self, score_set):
        self.set, self.size, self.names = score_set, len(score_set.mates), tuple(score_set.scores)
        self.starts, self._pool = {}, None
        self.add("healthy", score_set)
        self.add("strangers", score_set.strangers())

    def add(self, form, score_set, *faults):
        evidence = witness(score_set.batch(), *faults)
        self.starts[form] = len(self.starts) * self.size
        self._pool = evidence if self._pool is None else joined(self._pool, evidence)

    def draw(self, random, probes, strangers=0.0, shares=None):
        """`strangers` is their share, or one for each probe. `shares` is each person's of the probes."""
        rows = random.choice(self.size, probes, p=shares) + self.size * (random.random(probes) < strangers)
        return np.repeat(rows[:, None], len(self.names), axis=1)

    def alter(self, rows, where, matcher, form):
        if form in FAULTS and form not in self.starts:
            self.add(form, self.set, *((form, name) for name in self.names))
        rows[where, matcher] = rows[where, matcher] % self.size + self.starts[form]

    def evidence(self, rows, segment=None, first=0):
        """The fusion's outcome is that of the first matcher's form, so rules must not rest on it."""
        pool, matchers, picked = self._pool, np.arange(len(self.names)), {}
        for name in ARRAYS:
            held = getattr(pool, name)
            picked[name] = held[rows, matchers] if held.shape[1:2] == matchers.shape else held[rows[:, 0]]
        picked["sequence"] = first + np.arange(len(rows))
        if segment is None:
            return replace(pool, **picked)
        return replace(
            pool, **{**picked, "segment": segment}, segments=(None, *map(str, range(1, SITES + 1)))
        )

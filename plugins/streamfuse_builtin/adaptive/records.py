"""What is kept of each probe until its label comes, and of each labelled probe afterwards.

All are rows of the same arrays: the latest probes, two ever sparser samples of older ones, and the labelled.
"""

from dataclasses import dataclass

import numpy as np

from streamfuse.plugin import CONTENDERS, Array, Bools, Floats, State

# Every 32nd probe and every 512th are kept longer, for labels that come very late.
STRIDES, SAMPLE = (32, 512), 512
SPARSE = len(STRIDES) * SAMPLE

BY_MATCHER = ("usable", "led", "quality", "knot", "second", "heights")
FIELDS = ("sequence", "gallery", "weight", "ids", "truth", "unenrolled", "new", *BY_MATCHER)
AXES = dict.fromkeys(BY_MATCHER, (None, "matcher"))


def start(matchers: int, size: int) -> State:
    return {
        "sequence": np.full(size, -1),
        "gallery": np.zeros(size, np.int32),
        "weight": np.zeros(size, np.float16),  # in the table of hubs
        "ids": np.zeros((size, CONTENDERS), np.uint32),  # the winner first
        "truth": np.zeros(size, np.uint32),
        "unenrolled": np.zeros(size, bool),
        "new": np.zeros(size, bool),  # labelled since the last step
        "usable": np.zeros((size, matchers), bool),  # it counted, and no quarantine followed soon
        "led": np.zeros((size, matchers), bool),  # it had the winner first
        "quality": np.full((size, matchers), np.nan, np.float32),
        "knot": np.zeros((size, matchers), np.float16),
        "second": np.zeros((size, matchers), np.float16),  # the height of its second best
        "heights": np.zeros((size, matchers, CONTENDERS), np.float16),
        "labels": 0,  # rows ever added to the labelled
    }


@dataclass(frozen=True)
class Records:
    state: State
    recent: int

    @property
    def first_labelled(self) -> int:
        return self.recent + SPARSE

    def add(self, probes: dict[str, Array]) -> None:
        sequence = probes["sequence"]
        for first, stride, size in self._rings():
            picked = np.flatnonzero(sequence % stride == 0)[-size:]
            self._write(first + sequence[picked] // stride % size, probes, picked)
        self._add_labelled(probes, np.flatnonzero((probes["truth"] != 0) | probes["unenrolled"]))

    def relabel(self, sequence: Array, truth: Array, unenrolled: Bools) -> None:
        """A probe that is no longer kept is passed over."""
        state, rows = self.state, np.full(len(sequence), -1)
        for first, stride, size in self._rings():
            place = first + sequence // stride % size
            rows = np.where(state["sequence"][place] == sequence, place, rows)
        labelled = self.first_labelled + np.argsort(state["sequence"][self.first_labelled :])
        place = labelled[np.searchsorted(state["sequence"][labelled], sequence) % len(labelled)]
        rows = np.where(state["sequence"][place] == sequence, place, rows)
        found = rows >= 0
        rows = rows[found]
        state["truth"][rows], state["unenrolled"][rows] = truth[found], unenrolled[found]
        self._add_labelled(state, rows[rows < self.first_labelled])

    def discard(self, matcher: int, first: int, stop: int) -> None:
        sequence = self.state["sequence"]
        self.state["usable"][(sequence >= first) & (sequence < stop), matcher] = False

    def latest(self) -> Array:
        """The rows of the latest probes that had a winner, in stream order."""
        return self._in_order(np.flatnonzero(self.state["ids"][: self.recent, 0]))

    def labelled(self) -> Array:
        state, rows = self.state, slice(self.first_labelled, None)
        known = ((state["truth"][rows] != 0) | state["unenrolled"][rows]) & (state["ids"][rows, 0] != 0)
        return self._in_order(self.first_labelled + np.flatnonzero(known))

    def _in_order(self, rows: Array) -> Array:
        return np.asarray(rows[np.argsort(self.state["sequence"][rows], kind="stable")])

    def _rings(self) -> list[tuple[int, int, int]]:
        sparse = [(self.recent + level * SAMPLE, stride, SAMPLE) for level, stride in enumerate(STRIDES)]
        return [(0, 1, self.recent), *sparse]

    def _add_labelled(self, source: dict[str, Array], picked: Array) -> None:
        size = len(self.state["sequence"]) - self.first_labelled
        rows = (self.first_labelled + (self.state["labels"] + np.arange(len(picked))) % size)[-size:]
        self._write(rows, source, picked[-size:])
        self.state["new"][rows] = True
        self.state["labels"] += len(picked)

    def _write(self, rows: Array, source: dict[str, Array], picked: Array) -> None:
        for field in FIELDS if len(rows) else ():
            self.state[field][rows] = source[field][picked]


@dataclass(frozen=True)
class Searches:
    """Some rows, for some matchers."""

    ids: Array
    truth: Array
    gallery: Array
    usable: Bools
    knot: Floats
    second: Floats
    heights: Floats

    @classmethod
    def of(cls, state: State, rows: Array, matchers: Bools) -> "Searches":
        def own(field: str, kind: type) -> Array:
            return np.ascontiguousarray(state[field][rows][:, matchers], kind)

        return cls(
            **{field: state[field][rows] for field in ("ids", "truth", "gallery")},
            **{field: own(field, float) for field in ("knot", "second", "heights")},
            usable=own("usable", bool),
        )

    @property
    def is_mate(self) -> Bools:
        return np.asarray((self.ids == self.truth[:, None]) & (self.ids != 0))

    def without(self, removed: Bools) -> "Searches":
        """As if these contenders, at most one to a probe, were not enrolled.

        A tail that loses one reaches a place further down, and its scale no longer includes that one or, if
        that was the best, the second best.
        """
        height = self.heights[np.arange(len(removed)), :, removed.argmax(axis=1)] * removed.sum(
            axis=1, keepdims=True
        )
        shift = (height > 0) / 20
        shrunk = np.maximum(1 + (shift - np.clip(height, 0, np.maximum(self.second, 0)) / 18) / 2, 1 / 3)
        heights = (self.heights + shift[..., None]) / shrunk[..., None]
        knot = (self.knot + shift) / shrunk
        return Searches(
            self.ids * ~removed, self.truth, self.gallery, self.usable, knot, self.second, heights
        )

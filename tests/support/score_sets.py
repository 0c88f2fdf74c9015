"""The public identification sets as matrices, read without the product's readers, and ways to alter them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamfuse import make_batch
from tests.support.bssr1 import read_bssr1

SETS = ("bssr1", "leaves", "characters", "abt-buy", "walmart-amazon")


@dataclass(frozen=True)
class ScoreSet:
    """Only probes that have a mate."""

    scores: dict  # matcher -> probes x gallery, or probes x length for shortlists
    ids: dict | None  # the same shape, for shortlists, with -1 past a list's end
    mates: np.ndarray

    def batch(self, labelled=False):
        probes, width = next(iter(self.scores.values())).shape
        truth = self.mates.tolist() if labelled else None
        if self.ids is None:
            return make_batch(range(probes), self.scores, gallery=range(width), truth=truth)
        lists = {}
        for name, rows in self.scores.items():
            listed = self.ids[name] >= 0
            entries = pa.StructArray.from_arrays([self.ids[name][listed], rows[listed]], ["id", "score"])
            lists[name] = pa.ListArray.from_arrays(np.r_[0, listed.sum(axis=1).cumsum()], entries)
        return make_batch(range(probes), lists, truth=truth)

    def is_mate(self, name):
        return (self.ids[name] if self.ids else np.arange(self.scores[name].shape[1])) == self.mates[:, None]

    def rank1(self, name):
        """Ties are split evenly."""
        rows = np.nan_to_num(self.scores[name], nan=-np.inf)
        best = rows == rows.max(axis=1, keepdims=True)
        return float(((best & self.is_mate(name)).sum(axis=1) / best.sum(axis=1)).mean())

    def changed(self, change):
        """`change` takes a matcher's name and rows, and returns new rows."""
        return replace(self, scores={name: change(name, rows) for name, rows in self.scores.items()})

    def strangers(self):
        """Nobody is enrolled: each mate gets its row's lowest score."""
        return self.changed(
            lambda name, rows: np.where(self.is_mate(name), np.fmin.reduce(rows, axis=1)[:, None], rows)
        )

    def sunk(self, random):
        """Each mate gets the score of a random non-mate. In a shortlist it drops to the end."""
        if self.ids:
            return self.strangers()
        others = random.integers(next(iter(self.scores.values())).shape[1], size=(len(self.mates), 1))
        return self.strangers().changed(
            lambda name, rows: np.where(self.is_mate(name), np.take_along_axis(rows, others, 1), rows)
        )

    def heavy_tailed(self, random):
        """Student's t with three degrees of freedom, with each matcher's own mean and deviation."""
        return self.changed(
            lambda _, rows: np.nanmean(rows) + np.nanstd(rows) * random.standard_t(3, rows.shape) / 3**0.5
        )

    def noisy(self, sizes, seed=0):
        """With normal noise added to each matcher: `sizes` of them, in deviations within a row."""
        random = np.random.default_rng(seed)

        def add(name, rows):
            deviation = np.nanmedian(rows.std(axis=1))
            return rows + sizes[name] * deviation * random.standard_normal(rows.shape, np.float32)

        return self.changed(add)

    def noise_for(self, share):
        """For each matcher, the size of noise that leaves it this share of its rank-1 accuracy."""
        low, high = (dict.fromkeys(self.scores, size) for size in (0.01, 100.0))
        for _ in range(10):
            middle = {name: (low[name] * high[name]) ** 0.5 for name in low}
            tried = self.noisy(middle)
            for name, size in middle.items():
                (low if tried.rank1(name) > share * self.rank1(name) else high)[name] = size
        return middle


def read_set(data, name):
    if name == "bssr1":
        ids, scores = read_bssr1(data / name)
        return ScoreSet(scores, None, np.arange(len(ids)))
    table = pq.read_table(data / "sets" / f"{name}.parquet")
    table = table.filter(table["truth"].is_valid())
    columns = [
        (matcher, table[matcher].combine_chunks())
        for matcher in table.column_names
        if matcher not in ("probe_id", "truth", "enrolled")
    ]
    mates = np.asarray(table["truth"].cast(pa.int64()))  # the gallery's ids are positions
    if name != "walmart-amazon":
        scores = {matcher: np.asarray(cells.flatten()).reshape(len(table), -1) for matcher, cells in columns}
        return ScoreSet(scores, None, mates)
    ids, scores = {}, {}
    for matcher, cells in columns:
        lengths = np.asarray(cells.value_lengths())
        listed = np.arange(lengths.max()) < lengths[:, None]
        ids[matcher], scores[matcher] = np.full(listed.shape, -1), np.full(listed.shape, np.nan)
        ids[matcher][listed], scores[matcher][listed] = map(np.asarray, cells.flatten().flatten())
    return ScoreSet(scores, ids, mates)

"""Seeded batches with everything that the input contract allows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamfuse import make_batch
from tests.support.definition import clean

MISSING = -0.1


class Awkward(NamedTuple):
    batch: pa.RecordBatch
    settings: dict  # for Scorer
    rows: list  # probes x matchers of {candidate: score}, cleaned and with higher better
    weights: list


def awkward(seed, probes=6, one_gallery=False):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 3, 25, 70, 300, 2200], p=[0.05, 0.1, 0.25, 0.3, 0.25, 0.05])
    people = np.array([f"{'é' * (number % 3 == 0)}{number}" for number in range(size)])
    shared = rng.normal(size=(probes, size))
    columns, galleries, settings, rows = {}, {}, {}, []
    for name in "abcd"[: rng.integers(1, 5)]:
        sign = rng.choice([1, -1])
        chosen = rng.choice(size, max(1, int(size * rng.choice([0.6, 1]))), replace=rng.random() < 0.2)
        chosen = np.arange(size) if one_gallery else chosen
        scores = _scores(rng, shared[:, chosen]).astype(rng.choice([np.float32, np.float64]))
        failed = rng.random(probes) < 0.1
        pairs = [list(zip(people[chosen].tolist(), row.tolist(), strict=True)) for row in scores]
        if rng.random() < 0.7 or one_gallery:
            values = pa.array(scores.ravel())
            columns[name] = pa.FixedSizeListArray.from_arrays(values, len(chosen), mask=pa.array(failed))
            galleries[name], missing = people[chosen], float(scores.dtype.type(MISSING))
        else:
            pairs = [[*row[: rng.integers(0, 60)], *[("-1", 0.0)] * rng.integers(3)] for row in pairs]
            columns[name] = [None if lost else row for lost, row in zip(failed, pairs, strict=True)]
            missing = MISSING
        rows.append(
            [{} if lost else clean(row, sign, missing) for lost, row in zip(failed, pairs, strict=True)]
        )
        settings[name] = {
            "direction": "similarity" if sign > 0 else "distance",
            "weight": rng.choice([1, 1, 0.5, 3]),
        }
    batch = make_batch(range(probes), columns, gallery=galleries, truth=rng.choice([*people, None], probes))
    options = {
        "matchers": settings,
        "missing": MISSING,
        "top": int(rng.choice([1, 3, 10, 40])),
        "quarantine": False,
        "ids": "different",
    }
    return Awkward(
        batch, options, list(zip(*rows, strict=True)), [own["weight"] for own in settings.values()]
    )


def _scores(rng, shared):
    scores = shared * rng.choice([0, 1, 30]) + rng.normal(size=shared.shape)
    shape = rng.choice(["smooth", "smooth", "integers", "two values", "flat", "ascending", "offset"])
    scores = {
        "integers": np.round(scores * 2),
        "two values": (scores > 2) * 50.0,
        "flat": np.full(scores.shape, 0.3),
        "ascending": np.sort(scores),
        "offset": scores + 1e4,
    }.get(shape, scores)
    spoiled = rng.random(scores.shape) < rng.choice([0, 0, 0.05, 0.9])
    return np.where(
        spoiled, rng.choice([np.nan, np.inf, -np.inf, 3.4028235e38, MISSING], scores.shape), scores
    )

"""The built-in methods with their notable options, and small labelled sets to fit them on."""

from functools import cache

import numpy as np

from streamfuse import make_batch
from streamfuse.analysis.training import fit_plan
from streamfuse.plugin import Fuser, Normalizer
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings

registry = cache(Registry)

NORMALIZERS = [
    *registry().entries(Normalizer),
    *(f"{name}:fitted=true" for name in ("zscore", "minmax", "median", "decimal")),
    "znorm:per_entry=true",
    "tscore:cohort=1,2,3,g4,g5",
]
FUSERS = [
    *(
        name
        for name, entry in registry().entries(Fuser).items()
        if not entry.method.normalizes and name != "quality"
    ),
    *(f"{name}:delta=0.5" for name in ("sum", "vote", "and", "or")),
    "quadratic:linear=false",
    "fratio:signed=true",
]


def labelled(matchers="xy", probes=120, gallery=30, lift=3.0, seed=0, scale=1.0):
    """Independent matchers whose non-mates are standard normal and whose mates are `lift` higher."""
    rng = np.random.default_rng(seed)
    mates = rng.integers(gallery, size=probes)
    scores = rng.normal(size=(len(matchers), probes, gallery))
    scores[:, np.arange(probes), mates] += np.reshape(lift, (-1, 1))
    return make_batch(range(probes), dict(zip(matchers, scores * scale, strict=True)), truth=mates)


def plan_for(batch, **settings):
    matchers = [name for name in batch.schema.names if name not in ("probe_id", "truth", "enrolled")]
    return fit_plan(make_settings(settings), matchers, registry(), [batch])


def results(plan, batch, out=()):
    return score(batch, plan.without(*out)).results.to_pylist()


def fused(plan, lists, out=()):
    """One probe's {candidate: score}, best first."""
    (result,) = results(plan, make_batch(["p"], {name: [own] for name, own in lists.items()}), out)
    return dict(zip(result["candidates"], result["scores"], strict=True))

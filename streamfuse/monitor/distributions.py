"""The shape of each matcher's scores over the whole stream: quantiles, class moments and correlations."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.monitor.moments import (
    correlations,
    describe_moments,
    join_comoments,
    merge_comoments,
    merge_moments,
)
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, State
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.kernels.ids import scrambled

# Quantiles come from the probes whose hashed sequence numbers are lowest. Such samples merge, do not depend
# on batches and need no scale. The standard error of a quantile's rank is at most 0.5 / sqrt(SAMPLE).
SAMPLE = 1024
QUANTILES = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}
SAMPLED = ("priority", "top_score", "top_wscore")
CLASSES = ("genuine", "impostor")
PAIRS = ("genuine_pairs", "impostor_pairs")


class Distributions(Statistic):
    name = "distributions"
    axes: ClassVar[Mapping[str, Axes]] = {
        **dict.fromkeys((*SAMPLED, "shortlisted"), ("matcher",)),
        **dict.fromkeys(CLASSES, (None, "matcher")),
        **dict.fromkeys(PAIRS, (None, "matcher", "matcher")),
    }

    def start(self, matchers: tuple[str, ...]) -> State:
        size = len(matchers)
        return {
            "priority": np.full((size, SAMPLE), np.iinfo(np.uint64).max),
            **{name: np.full((size, SAMPLE), np.nan) for name in ("top_score", "top_wscore")},
            **{name: np.zeros((3, size)) for name in CLASSES},
            **{f"{name}_pairs": np.zeros((4, size, size)) for name in CLASSES},
            "shortlisted": np.zeros(size, bool),
        }

    def observe(self, evidence: Evidence, state: State) -> None:
        _sample_leaders(evidence, state)
        if evidence.truth.any() or evidence.unenrolled.any():
            _merge_classes(evidence, state)

    def merge(self, one: State, other: State) -> State:
        sampled = {name: np.hstack([one[name], other[name]]) for name in SAMPLED}
        kept = np.argsort(sampled["priority"], axis=1, kind="stable")[:, :SAMPLE]
        return {
            **{name: np.take_along_axis(values, kept, 1) for name, values in sampled.items()},
            **{name: merge_moments(one[name], *other[name]) for name in CLASSES},
            **{name: join_comoments(one[name], other[name]) for name in PAIRS},
            "shortlisted": one["shortlisted"] | other["shortlisted"],
        }

    def figures(self, state: State, segment: int) -> dict[str, Any]:
        if segment:
            return {}
        return {"correlation": {name: correlations(state[f"{name}_pairs"]) for name in CLASSES}}

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        if segment:
            return {}
        return {
            "top_score": _quantiles(sign * state["top_score"][matcher]),
            "top_wscore": _quantiles(state["top_wscore"][matcher]),
            **{name: describe_moments(state[name][:, matcher].tolist(), sign) for name in CLASSES},
            "truncated": bool(state["shortlisted"][matcher]),
        }


def _sample_leaders(evidence: Evidence, state: State) -> None:
    """A probe takes the place of the one with the highest priority. Each matcher has its own sample."""
    priority = scrambled(evidence.sequence.astype(np.uint64))
    highest = state["priority"][:, -1].copy()
    for matcher in np.flatnonzero(highest > priority.min()):
        entering = np.flatnonzero(priority < highest[matcher])
        everyone = np.concatenate([state["priority"][matcher], priority[entering]])
        kept = np.argsort(everyone, kind="stable")[:SAMPLE]
        state["priority"][matcher] = everyone[kept]
        for name, values in (
            ("top_score", evidence.top_scores[:, :, 0]),
            ("top_wscore", evidence.top_wscore),
        ):
            state[name][matcher] = np.concatenate([state[name][matcher], values[entering, matcher]])[kept]


def _merge_classes(evidence: Evidence, state: State) -> None:
    labelled = ((evidence.truth != 0) | evidence.unenrolled)[:, None]
    mate = evidence.mate_score
    found = ~np.isnan(mate)
    state["genuine"] = merge_moments(state["genuine"], found, mate, np.zeros(mate.shape))
    # A row's impostors are the row less its mate: the merge, run backwards.
    others = (evidence.count - found) * labelled
    excess = np.where(found, mate - evidence.mean, 0.0)
    shift = excess / np.maximum(others, 1)
    spread = np.maximum(evidence.std**2 * evidence.count - excess * (excess + shift), 0.0) * (others > 1)
    state["impostor"] = merge_moments(state["impostor"], others, evidence.mean - shift, spread)
    state["genuine_pairs"] = merge_comoments(state["genuine_pairs"], mate)
    impostors = evidence.impostor_sample.reshape(-1, len(evidence.matchers))
    state["impostor_pairs"] = merge_comoments(state["impostor_pairs"], impostors)
    state["shortlisted"] |= (labelled & evidence.answered & ~evidence.dense).any(axis=0)


def _quantiles(values: Floats) -> dict[str, float] | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())).tolist(), strict=True))

"""The checks of a fuser."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamfuse.analysis.training.methods import fitted
from streamfuse.arrays import Floats, Keys, frozen
from streamfuse.batch.validate import find_matchers
from streamfuse.plugin import AdditiveFuser, Ballot, Fuser, FuserTraining, Rows
from streamfuse.plugin.chain import NormalizerSpec
from streamfuse.plugin.context import EACH_MATCHER, Context
from streamfuse.scoring import calls
from streamfuse.scoring.comparisons import mean_ranks
from streamfuse.scoring.monotonic import fuser_fall
from streamfuse.testing.checks import alike, check, instance, require, restored, same_bits
from streamfuse.testing.preparation import check_in_stream, fitted_for_checks
from streamfuse.testing.samples import (
    Choices,
    awkward_rows,
    context_part,
    drawn_context,
    training_scores,
    with_gaps,
)


@dataclass(frozen=True)
class _Poll:
    """A fuser with scores from 0 to 1, matchers x probes x candidates, which it gets in its own range."""

    fuser: Fuser
    matchers: tuple[str, ...]
    raw: Floats
    context: Sequence[Context]  # each matcher's, for at least as many probes
    first_weight: float = 1.0
    whole: Floats | None = None  # the rows that `raw` is a part of, or was changed from

    def ballot(self) -> Ballot:
        listed = ~np.isnan(self.raw)
        counted = np.asarray(listed.any(axis=2, keepdims=True))
        scores = np.where(counted, _in_range(self.fuser, np.nan_to_num(self.raw)), 0.0)
        weights = counted.astype(np.float64)
        weights[0] *= self.first_weight

        def ranks() -> Floats:
            require(not self.fuser.monotonic, "ballot.ranks needs whole rows: set monotonic = False.")
            return np.where(listed, mean_ranks(self.raw), np.nan)

        def log_survival() -> Floats:
            return np.where(listed, np.log1p(-np.minimum(scores, np.nextafter(1.0, 0.0))), 0.0)

        def keys() -> Keys:
            return np.where(listed.any(axis=0), np.uint64(2**63), np.uint64(0))

        rows = [
            Rows.of(own, self.fuser.depth, context=context_part(context, slice(len(own))))
            for own, context in zip(
                self.raw if self.whole is None else self.whole, self.context, strict=False
            )
        ]
        scores = self.raw.copy() if self.fuser.normalizes else scores
        return Ballot(self.matchers, scores, listed, counted, weights, rows, keys, ranks, log_survival)

    def fused(self, raw: Floats | None = None) -> Floats:
        ballot = (self if raw is None else replace(self, raw=raw)).ballot()
        for part in (ballot.scores, ballot.listed, ballot.counted, ballot.weights):
            part.flags.writeable = False
        listed = np.asarray(ballot.listed.any(axis=0))
        return np.where(listed, calls.fused(self.fuser, ballot, listed), np.nan)


def check_fuser(
    fuser: Fuser | type[Fuser],
    *,
    matchers: Sequence[str] = ("a", "b", "c"),
    batch: pa.RecordBatch | None = None,
    normalizer: NormalizerSpec | None = None,
    context: Choices | None = None,
) -> None:
    """Check an instance, or a class with its default options. One that needs it is fitted first.

    `matchers` names the matchers, for a fuser whose options refer to some. The last is at times left out.
    A `batch` of your own scores brings its own names, and is fused too, after `normalizer`. `context` maps
    columns to the values to make them from.
    """
    method = instance(fuser, Fuser)
    names = method.fitted_for or tuple(matchers if batch is None else find_matchers(batch.schema))
    usual = None if method.normalizes else "surprisal" if method.accepts[1] == np.inf else "wscore"
    settings = {"normalizer": normalizer or usual}

    def made_up(unfitted: Fuser) -> Fuser:
        genuine, impostor = (frozen(_in_range(unfitted, own)) for own in training_scores(len(names)))
        return fitted(unfitted, FuserTraining(matchers=names, genuine=genuine, impostor=impostor))

    method = fitted_for_checks(method, batch, settings, made_up)
    _check_ballots(method, names, context)
    if learned := check_in_stream(method, batch, settings, names, context):
        _check_ballots(learned, names, context)


def _check_ballots(method: Fuser, names: tuple[str, ...], choices: Choices | None) -> None:
    by_matcher = [awkward_rows(seed) for seed in range(len(names))]
    cases = {name: np.stack([own[name] for own in by_matcher]) for name in by_matcher[0]}
    # Shifted, so that each matcher meets the others' kinds of row, and fails on other probes.
    mixed = np.stack(
        [np.roll(np.concatenate(list(own.values())), 5 * n, axis=0) for n, own in enumerate(by_matcher)]
    )
    every = np.concatenate([*cases.values(), mixed], axis=1)
    drawn = [drawn_context(method, choices, every.shape[1], seed) for seed in range(len(names))]
    context = [
        Context((name, (own if EACH_MATCHER in name else drawn[0])[name]) for name in own) for own in drawn
    ]
    poll = _Poll(method, names, every, context)

    with check(method, "read-only input"), np.errstate(all="ignore"):
        method.fuse(given := poll.ballot())
        require(same_bits(given.scores, poll.ballot().scores), "it changed the ballot in place.")
    for name, raw in {**cases, "failed matchers": mixed, "one candidate": mixed[..., :1]}.items():
        with check(method, name):
            poll.fused(raw)
    with check(method, "missing context"):
        replace(poll, context=[with_gaps(own, 1) for own in context]).fused()
        poll = replace(poll, context=[with_gaps(own, 5) for own in context])
        poll.fused()
    for name, holds in _PROPERTIES.items():
        with check(method, name):
            holds(poll, poll.fused())


def _in_range(fuser: Fuser, shares: Floats) -> Floats:
    low = fuser.accepts[0] if np.isfinite(fuser.accepts[0]) else min(-3.0, fuser.accepts[1] - 9)
    return low + shares * min(fuser.accepts[1] - low, 9.0)


def _repeats(poll: _Poll, results: Floats) -> None:
    require(same_bits(poll.fused(), results), "the same ballot gave other results the second time.")


def _ignores_the_batch(poll: _Poll, results: Floats) -> None:
    polls = (
        replace(poll, raw=poll.raw[:, [probe]], context=[context_part(own, [probe]) for own in poll.context])
        for probe in range(len(results))
    )
    alone = np.concatenate([own.fused() for own in polls])
    require(same_bits(alone, results), "a probe's results depend on the other probes in the batch.")


def _ignores_padding(poll: _Poll, results: Floats) -> None:
    padded = poll.fused(np.pad(poll.raw, ((0, 0), (0, 0), (11, 90)), constant_values=np.nan))
    require(same_bits(padded[:, 11:-90], results), "cells that no matcher lists changed the results.")


def _ignores_order(poll: _Poll, results: Floats) -> None:
    turned = poll.fused(poll.raw[..., ::-1])
    require(alike(turned[:, ::-1], results), "results depend on the order of the candidates.")


def _ignores_the_absent(poll: _Poll, _: Floats) -> None:
    if len(poll.matchers) > 1:
        failed = poll.fused(np.concatenate([poll.raw[:-1], poll.raw[-1:] * np.nan]))
        without = replace(poll, matchers=poll.matchers[:-1]).fused(poll.raw[:-1])
        require(
            alike(failed, without), "a matcher that does not count changed the results: use ballot.counted."
        )


def _uses_weights(poll: _Poll, results: Floats) -> None:
    if poll.fuser.weighted and len(poll.matchers) > 1:
        require(not alike(replace(poll, first_weight=4.0).fused(), results), "it ignores ballot.weights.")


def _has_separate_terms(poll: _Poll, _: Floats) -> None:
    if isinstance(poll.fuser, AdditiveFuser):
        together = poll.ballot()
        terms = calls.terms(poll.fuser, together)
        for number in range(len(poll.matchers)):
            others = np.arange(len(poll.matchers))[:, None, None] != number
            alone = replace(poll, raw=np.where(others, np.nan, poll.raw)).ballot()
            wanted = together.counted[number] & together.listed.any(axis=0)
            require(
                same_bits(calls.terms(poll.fuser, alone)[number][wanted], terms[number][wanted]),
                "a matcher's terms depend on the other matchers: subclass Fuser instead.",
            )


def _is_monotonic(poll: _Poll, results: Floats) -> None:
    if not poll.fuser.monotonic:
        return
    fall = fuser_fall(poll.fuser, poll.matchers, [poll.fuser.accepts] * len(poll.matchers))
    require(not fall, f"{fall}.")
    counted, poll = poll.ballot().counted, replace(poll, whole=poll.raw)
    # Only probes on which the same matchers still count can be compared.
    kept = (counted == replace(poll, raw=poll.raw[..., ::5]).ballot().counted).all(axis=(0, 2))
    require(
        same_bits(poll.fused(poll.raw[..., ::5])[kept], results[kept, ::5]),
        "a candidate's result depends on the other candidates.",
    )
    for number in range(len(poll.matchers)):
        for rise in (0.0, 0.05, 0.6):
            raised = poll.raw.copy()
            raised[number] = np.where(
                counted[number], np.minimum(np.nan_to_num(raised[number]) + rise, 1), np.nan
            )
            require(
                not (poll.fused(raised) < results).any(), "a result fell when a score rose or was listed."
            )


def _survives_json(poll: _Poll, results: Floats) -> None:
    again = replace(poll, fuser=restored(poll.fuser)).fused()
    require(same_bits(again, results), "it depends on more than its options.")


_PROPERTIES = {
    "repeatability": _repeats,
    "batch independence": _ignores_the_batch,
    "padding": _ignores_padding,
    "candidate order": _ignores_order,
    "absent matcher": _ignores_the_absent,
    "weighted": _uses_weights,
    "terms": _has_separate_terms,
    "monotonic": _is_monotonic,
    "round trip": _survives_json,
}

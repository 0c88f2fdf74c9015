"""The checks of a normalizer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamfuse.analysis.training.methods import fitted
from streamfuse.arrays import AnyArray, Floats, frozen
from streamfuse.plugin import Normalizer, NormalizerTraining, Rows
from streamfuse.plugin.context import Context
from streamfuse.scoring import calls
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.monotonic import first_fall, sample_rows
from streamfuse.testing.checks import alike, check, instance, require, restored, same_bits
from streamfuse.testing.preparation import check_in_stream, fitted_for_checks
from streamfuse.testing.samples import (
    Choices,
    awkward_rows,
    context_part,
    drawn_context,
    training_scores,
    with_context,
    with_gaps,
)
from streamfuse.testing.streams import Stream

SETTINGS = {"fusion": "sum"}
OWN_PROBES = 100  # of the author's, for the checks that go probe by probe
WIDE = 1000  # a score can stand only as many deviations above its row as the root of the row's width


@dataclass(frozen=True)
class _Sample:
    method: Normalizer
    scores: Floats
    ids: AnyArray  # of the same shape
    context: Context

    @classmethod
    def of(cls, method: Normalizer, scores: Floats, gallery: AnyArray, choices: Choices | None) -> "_Sample":
        scores = scores[:, : len(gallery)]
        ids = np.broadcast_to(gallery[: scores.shape[1]], scores.shape)
        return cls(method, scores, ids, drawn_context(method, choices, len(scores)))

    def rows(self) -> Rows:
        return Rows.of(frozen(self.scores), self.method.depth, lambda: self.ids, self.context)

    def results(self, rows: Rows | None = None) -> Floats:
        results = calls.normalized(self.method, frozen(self.scores.copy()), rows or self.rows())
        return np.where(np.isnan(self.scores), np.nan, results)


def check_normalizer(
    normalizer: Normalizer | type[Normalizer],
    *,
    batch: pa.RecordBatch | None = None,
    context: Choices | None = None,
) -> None:
    """Check an instance, or a class with its default options. One that needs it is fitted first.

    A `batch` of your own scores is checked too, and lends its ids to the made-up ones. `context` maps columns
    to the values to make them from.
    """
    method = instance(normalizer, Normalizer)
    batch = batch if batch is None else with_context(batch, method, context)
    own = [] if batch is None else list(_own_samples(method, batch))
    gallery = np.arange(WIDE).astype(str).astype(object)
    if own:
        gallery = np.unique(np.concatenate([sample.ids[~np.isnan(sample.scores)] for sample in own]))
    method = fitted_for_checks(method, batch, SETTINGS, lambda unfitted: fitted(unfitted, _training(gallery)))
    _check_rows(method, gallery, own, context)
    if learned := check_in_stream(method, batch, SETTINGS, ("a", "b"), context):
        _check_rows(learned, gallery, own, context)


def _check_rows(method: Normalizer, gallery: AnyArray, own: list[_Sample], choices: Choices | None) -> None:
    cases = awkward_rows()
    ordinary = cases["ordinary scores"]
    cases |= {"negative scores": -ordinary, "huge scores": ordinary * 1e30, "tiny scores": ordinary * 1e-30}
    with check(method, "read-only input"), np.errstate(all="ignore"):
        given = _Sample.of(method, ordinary.copy(), gallery, choices)
        method.normalize(given.scores, given.rows())
        require(same_bits(given.scores, ordinary[:, : len(gallery)]), "it changed the scores in place.")
    for name, scores in {**cases, "one candidate": ordinary[:, :1], "no scores": ordinary * np.nan}.items():
        with check(method, name):
            (sample := _Sample.of(method, scores, gallery, choices)).results()
            calls.fallbacks(method, sample.rows())
    every = _Sample.of(method, np.concatenate(list(cases.values())), gallery, choices)
    with check(method, "missing context"):
        replace(every, context=with_gaps(every.context, 1)).results()
        (every := replace(every, context=with_gaps(every.context, 5))).results()
    samples = [every, *(replace(sample, method=method) for sample in own)]
    with check(method, "your scores"):
        results = [sample.results() for sample in samples]
    for name, holds in _PROPERTIES.items():
        with check(method, name):
            for sample, found in zip(samples, results, strict=True):
                holds(sample, found)
    with check(method, "monotonic"):
        wide = sample_rows(min(len(gallery), WIDE))
        extreme = _Sample.of(method, np.concatenate([wide, wide - 1, wide * 1000]), gallery, choices)
        if method.monotonic:
            _is_monotonic(extreme, extreme.results())
        if method.monotonic and method.depth is not None and not own:
            _ignores_ids(extreme)


def _own_samples(method: Normalizer, batch: pa.RecordBatch) -> Iterator[_Sample]:
    for found in all_comparisons(batch[:OWN_PROBES], Stream(method, batch, SETTINGS).plan):
        for raw, rows in zip(found.raw, found.rows, strict=True):
            yield _Sample(method, raw, rows.ids, rows.context)


def _training(gallery: AnyArray) -> NormalizerTraining:
    genuine, impostor = (frozen(own[:, 0]) for own in training_scores(1))
    return NormalizerTraining(
        genuine=genuine,
        impostor=impostor,
        impostor_ids=frozen(np.resize(gallery[:45], len(impostor))),
        scores=frozen(np.concatenate([genuine, impostor])),
    )


def _repeats(sample: _Sample, results: Floats) -> None:
    require(same_bits(sample.results(), results), "the same scores gave other results the second time.")


def _ignores_the_batch(sample: _Sample, results: Floats) -> None:
    for probe, expected in enumerate(results):
        context = context_part(sample.context, [probe])
        alone = _Sample(sample.method, sample.scores[[probe]], sample.ids[[probe]], context)
        require(
            same_bits(alone.results()[0], expected),
            "a probe's results depend on the other probes in the batch.",
        )


def _ignores_padding(sample: _Sample, results: Floats) -> None:
    width = results.shape[1]
    gaps = [min(3, width)] * 11 + [width] * 90
    padded = replace(
        sample,
        scores=np.insert(sample.scores, gaps, np.nan, axis=1),
        ids=np.insert(sample.ids, gaps, np.array(None), axis=1),
    )
    require(
        same_bits(np.delete(padded.results(), gaps + np.arange(len(gaps)), axis=1), results),
        "empty cells changed the results. Even rounding counts: add along rows with row_sum.",
    )


def _ignores_order(sample: _Sample, results: Floats) -> None:
    turned = replace(sample, scores=sample.scores[:, ::-1], ids=sample.ids[:, ::-1]).results()
    require(
        alike(turned[:, ::-1], results),
        "results depend on the order of the candidates, perhaps of tied ones.",
    )


def _is_monotonic(sample: _Sample, results: Floats) -> None:
    if sample.method.monotonic:
        fall = first_fall(sample.scores, results, rounding=0)
        require(not fall, f"{fall}.")


def _ignores_ids(sample: _Sample) -> None:
    """Made-up ids cannot show what it does with real ones."""

    def ids() -> AnyArray:
        raise AssertionError(
            "it reads rows.ids, and results that depend on the candidate are not monotonic. Set "
            "monotonic = False, or give a batch of your own to show that they do not"
        )

    rows = Rows.of(sample.scores, sample.method.depth, ids, sample.context)
    with np.errstate(all="ignore"):
        sample.method.normalize(sample.scores, rows)


def _needs_only_its_depth(sample: _Sample, results: Floats) -> None:
    if sample.method.monotonic and sample.method.depth is not None:
        rows = replace(sample, ids=sample.ids[:, ::5]).rows()
        require(
            same_bits(replace(sample, scores=sample.scores[:, ::5]).results(rows), results[:, ::5]),
            "it gave other results for part of a row. With a depth, all that it knows must come from `rows`.",
        )


def _survival_agrees(sample: _Sample, results: Floats) -> None:
    if sample.method.bounds[0] >= 0 and sample.method.bounds[1] <= 1:
        logs = calls.log_survival(sample.method, frozen(sample.scores), sample.rows())
        require(
            alike(np.where(np.isnan(results), np.nan, -np.expm1(logs)), results), "it is not log(1 - result)."
        )


def _survives_json(sample: _Sample, results: Floats) -> None:
    again = replace(sample, method=restored(sample.method)).results()
    require(same_bits(again, results), "it depends on more than its options.")


_PROPERTIES = {
    "repeatability": _repeats,
    "batch independence": _ignores_the_batch,
    "padding": _ignores_padding,
    "candidate order": _ignores_order,
    "monotonic": _is_monotonic,
    "depth": _needs_only_its_depth,
    "log_survival": _survival_agrees,
    "round trip": _survives_json,
}

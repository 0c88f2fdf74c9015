"""Healthy streams that look suspicious, and must raise nothing."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.analysis.simulate import Simulation
from streamfuse.batch.views import dense_rows
from streamfuse.connectors.files.source import open_source
from streamfuse.monitor.rules.matcher_failure import MatcherFailureRule
from streamfuse.monitor.rules.score_drift import ScoreDriftRule
from tests.support.detection import (
    REGISTRY,
    alerts_of,
    drawn,
    joined,
    matchers,
    matrix_batch,
    mixed,
    simulated,
    story,
    take,
    witness,
)

IDS = Simulation().ids
TRIO = matchers(0.9, 0.85, 0.9)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def raised(evidence):
    return story(alerts_of(MatcherFailureRule(), evidence) + alerts_of(ScoreDriftRule(), evidence))


@pytest.mark.parametrize(
    "options",
    [
        {"gallery": 30, "matchers": matchers(0.9, 0.9, 0.4, 0.8)},
        {"matchers": matchers(0.4, 0.4, 0.4)},
        {"matchers": matchers(0.9, 0.4)},
        {"matchers": matchers(0.9, 0.85, 0.9, traits="ffp"), "correlation": 0.7, "hubs": 0.2},
        {"matchers": matchers(0.5, 0.5, 0.5, 0.9, traits="fffp"), "correlation": 0.95, "gallery": 100},
        {"matchers": matchers(0.9, 0.85, 0.4, traits="ffp"), "correlation": 0.6, "shortlist": 1},
        {"matchers": matchers(0.9, 0.85, 0.4, traits="ffp"), "correlation": 0.6, "shortlist": 5},
    ],
    ids=["small", "all weak", "a weak pair", "two faces", "three near copies", "lists of 1", "lists of 5"],
)
def test_the_enrolled_share_can_be_anything_and_can_change(options, random):
    pools = [witness(simulated(800, unenrolled=share, seed=share, **options)) for share in (0, 1)]
    spells = [mixed(*pools, share, 3000, random) for share in (0.95, 0, 1, 0.5, 0, 0.95, 1)]
    assert not raised(joined(*spells))


@pytest.mark.parametrize("unenrolled", [0, 0.5])
def test_one_person_may_probe_many_times_in_a_row(unenrolled, random):
    batch = simulated(2400, matchers=matchers(0.9, 0.9, 0.5), gallery=100, repeats=60, unenrolled=unenrolled)
    assert not raised(witness(batch))
    once = drawn(witness(simulated(unenrolled=unenrolled)), 400, random)
    assert not raised(take(once, np.repeat(once.sequence, 40)))


def test_a_matcher_may_fail_on_half_of_the_probes(random):
    batch = simulated(matchers=TRIO)
    patchy = batch["a"].take(pa.array(np.arange(400), mask=np.arange(400) % 2 == 0))
    assert not raised(drawn(witness(batch.set_column(1, batch.field(1), patchy)), 20_000, random))


def test_a_matcher_may_list_nobody_when_the_probe_is_not_enrolled(random):
    batch = simulated(2000, matchers=TRIO, shortlist=20, unenrolled=0.95, labelled=True)
    enrolled = batch["enrolled"].to_pylist()
    lists = pa.array(
        [row * known for row, known in zip(batch["a"].to_pylist(), enrolled, strict=True)], batch["a"].type
    )
    batch = batch.set_column(3, "a", lists).drop_columns(["truth", "enrolled"])
    assert not raised(drawn(witness(batch), 20_000, random))


def test_a_dense_gallery_may_lack_most_people(random):
    batch = simulated(matchers=TRIO)
    scores = {name: dense_rows(batch[name]) for name in "abc"}
    scores["c"] = scores["c"][:, :40]
    evidence = witness(make_batch(range(400), scores, gallery={"a": IDS, "b": IDS, "c": IDS[:40]}))
    assert not raised(drawn(evidence, 20_000, random))


def test_a_shortlisting_gallery_may_lack_half_of_the_people(random):
    batch = simulated(matchers=TRIO)
    scores = {name: dense_rows(batch[name]).copy() for name in "abc"}
    scores["c"][:, 250:] = -1
    assert not raised(drawn(witness(matrix_batch(IDS, scores, shortlist=20)), 20_000, random))


def test_heavy_tails_do_not_make_a_weak_matcher_look_misaligned(random):
    batch = simulated(matchers=tuple(replace(one, scale="log-ratio") for one in matchers(0.9, 0.9, 0.4)))
    scores = {name: np.exp(dense_rows(batch[name]).astype(float) / 2) for name in "abc"}
    assert not alerts_of(MatcherFailureRule(), drawn(witness(matrix_batch(IDS, scores)), 20_000, random))


def test_search_engines_with_many_right_answers_raise_nothing(data):
    scorer = Scorer()
    list(scorer.score_all(open_source(sorted((data / "trec").glob("input.*")), REGISTRY).batches()))
    assert scorer.summary()["probes"] >= 50
    assert not scorer.alerts

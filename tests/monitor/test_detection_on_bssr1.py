"""NIST's scores with no labels. tests/benchmarks/detection.py runs the same at full size."""

import numpy as np
import pytest

from streamfuse import Scorer
from streamfuse.analysis.drill import Drill
from streamfuse.monitor.rules.matcher_failure import MatcherFailureRule
from streamfuse.monitor.rules.score_drift import ScoreDriftRule
from tests.support.bssr1 import MATCHERS
from tests.support.detection import (
    alerts_of,
    drawn,
    matrix_batch,
    mixed,
    weakened,
    without_mates,
    witness,
)
from tests.support.engines import configured

pytestmark = pytest.mark.parametrize("shortlist", [None, 50])


def test_every_fault_is_named_soon_costs_little_and_ends(bssr1, shortlist):
    batch = matrix_batch(bssr1.ids, bssr1.scores, shortlist, truth=bssr1.ids)
    drill = Drill([batch], configured(MATCHERS, fusion="sum", top=1), 517)
    assert not drill.healthy()["alerts"]
    trials = list(drill.trials())
    assert len(trials) == 24
    # The cause is a guess from the eight or so probes that it takes to name the matcher.
    assert sum(trial["cause"] == trial["expected_cause"] for trial in trials) >= 22
    for trial in trials:
        assert trial["false_alarms"] == [], trial
        assert trial["delay"] <= 60, trial
        assert trial["return_delay"] <= 200, trial
        assert trial["errors"]["with_quarantine"] <= trial["errors"]["without_matcher"] + 15, trial
    assert max(trial["errors"]["without_quarantine"] for trial in trials) > 100


@pytest.mark.parametrize("names", [MATCHERS, MATCHERS[:3]])
def test_resampled_healthy_probes_raise_nothing(bssr1, shortlist, names):
    scores, random = {name: bssr1.scores[name] for name in names}, np.random.default_rng(0)
    pools = [witness(matrix_batch(bssr1.ids, rows, shortlist)) for rows in (scores, without_mates(scores))]
    for share in (0, 0.5, 0.95):
        evidence = mixed(*pools, share, 15_000, random)
        assert not alerts_of(MatcherFailureRule(), evidence) + alerts_of(ScoreDriftRule(), evidence)


@pytest.mark.parametrize("name", MATCHERS)
def test_a_weak_but_honest_matcher_stays(bssr1, shortlist, name):
    weak = witness(
        matrix_batch(bssr1.ids, bssr1.scores | {name: weakened(bssr1.scores[name], 0.4)}, shortlist)
    )
    assert not alerts_of(MatcherFailureRule(), drawn(weak, 15_000, np.random.default_rng(0)))


def test_the_estimate_is_within_two_points(bssr1, shortlist):
    scorer = Scorer()
    scorer.score(matrix_batch(bssr1.ids, bssr1.scores, shortlist))
    for name, errors in zip(MATCHERS, (56, 81, 70, 38), strict=True):
        figures, truth = scorer.summary()["matchers"][name], 1 - errors / 517
        low, high = figures["estimated_rank1_interval"]
        assert figures["estimated_rank1"] == pytest.approx(truth, abs=0.02)
        assert low < truth < high < low + 0.08

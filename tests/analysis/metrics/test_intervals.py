import numpy as np
import pytest
from scipy.stats import binomtest, norm

from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.metrics.figures import Figures
from streamfuse.analysis.metrics.identification import Searches, add_open_set
from streamfuse.analysis.metrics.ranks import Ranked
from streamfuse.analysis.metrics.resample import Resamples
from streamfuse.analysis.metrics.verification import Claims, add_decisions, add_equal_error

ROUNDS = 100


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize("people", [400, 10_000])
def test_repeating_a_persons_probes_does_not_narrow_the_interval(people):
    person = np.repeat(np.arange(people), 10)
    right = np.random.default_rng(0).random(people) < 0.8
    exact = binomtest(int(right.sum()), people).proportion_ci()
    low, high = Resamples(people).mean_interval(person, right[person])
    assert high - low == pytest.approx(exact.high - exact.low, rel=0.12)
    assert low < right.mean() < high


def test_no_errors_is_not_certainty_and_one_person_gives_no_interval():
    resamples = Resamples(50)
    assert resamples.mean_interval(np.arange(50), np.ones(50)) == pytest.approx(
        binomtest(50, 50).proportion_ci()
    )
    assert resamples.mean_interval(np.zeros(9, int), np.arange(9) % 2) is None


def test_intervals_cover_the_truth_when_some_people_are_easy_to_imitate():
    people, rng = 60, np.random.default_rng(0)
    person, candidate = np.divmod(np.arange(people**2), people)
    resamples, found = Resamples(people), []
    for _ in range(ROUNDS):
        scores = 0.8 * rng.normal(size=people)[candidate] + 0.6 * rng.normal(size=people**2)
        claims = Claims(scores + 2 * (person == candidate), person == candidate, person, candidate)
        figures = Figures(resamples)
        # Rounded scores keep the grid of thresholds, and so the test, small.
        rounded = claims._replace(scores=claims.scores.round(1))
        eers = add_equal_error(figures, rounded, rounded.curve(), Costs())
        add_decisions(figures, claims, 1.0, Costs(), eers)
        found.append(figures.intervals)
    for name in ("eer", "far", "frr", "hter"):
        assert coverage([own[name] for own in found], norm.sf(1)) >= 0.88, name
        assert np.mean([np.ptp(own[name]) for own in found]) < 0.22, name


def test_the_fnir_interval_allows_for_the_threshold_being_estimated():
    mated, strangers, rng = 600, 100, np.random.default_rng(0)
    mates = np.repeat([1, 0], [mated, strangers])
    resamples, intervals = Resamples(len(mates)), []
    for _ in range(ROUNDS):
        hit = mates[:, None].astype(float)
        ranked = Ranked(hit, hit, hit[:, 0], hit, hit[:, 0], rng.normal(size=len(mates)) + 2 * mates)
        figures = Figures(resamples)
        add_open_set(figures, Searches(ranked, mates, np.arange(len(mates))), -np.inf, [0.1])
        intervals.append(figures.values["fnir_at_fpir"][0]["intervals"]["fnir"])
    assert coverage(intervals, norm.cdf(norm.isf(0.1) - 2)) >= 0.88
    assert np.mean(np.ptp(intervals, axis=1)) < 0.25

from functools import cache

import numpy as np
import pytest

from streamfuse import Scorer
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.batch.views import dense_rows
from tests.support.detection import matrix_batch, simulated, story

DEVIATION = 6  # of the simulated voice matcher's non-mates


@cache
def scene(seed):
    return simulated(300, seed=seed)


def changed(seed, change=lambda scores: scores, shortlist=None):
    scores = {name: dense_rows(scene(seed)[name]) for name in ("face", "finger", "iris", "voice")}
    return matrix_batch(Simulation().ids, scores | {"voice": change(scores["voice"])}, shortlist)


def drift(scorer):
    return scorer.summary()["rules"]["score_drift"]["matchers"]["voice"]


@pytest.mark.parametrize("shortlist", [None, 20])
@pytest.mark.parametrize(
    ("direction", "change"),
    [
        ("rise", lambda scores: scores + DEVIATION),
        ("fall", lambda scores: scores - DEVIATION),
        ("rise", lambda scores: 1.5 * (scores + 30) - 30),
    ],
)
def test_a_lasting_change_warns_and_resolves_without_quarantine(direction, change, shortlist):
    scorer = Scorer()
    scorer.score(changed(0, shortlist=shortlist))
    results = scorer.score(changed(1, change, shortlist))
    (alert,) = scorer.alerts
    assert (alert.rule, alert.matcher, alert.figures["direction"]) == ("score_drift", "voice", direction)
    assert 300 < alert.sequence < 400
    assert all("voice" in counted for counted in results["counted"].to_pylist())
    scorer.score(changed(2, shortlist=shortlist))
    assert story(scorer.alerts[1:]) == [("resolved", "voice", None)]


def test_the_shift_is_in_deviations_of_the_non_mates():
    scorer = Scorer()
    scorer.score(changed(0))
    scorer.score(changed(1, lambda scores: scores - 2 * DEVIATION))
    assert drift(scorer)["shift"] == pytest.approx(-2, abs=0.15)


def test_a_short_burst_is_not_drift():
    scorer = Scorer()
    scorer.score(changed(0))
    scorer.score(changed(1, lambda scores: scores + 1e6 * (np.arange(300) < 15)[:, None]))
    assert not scorer.alerts


def test_a_wild_probe_in_the_warm_up_does_not_blind_it():
    scorer = Scorer()
    scorer.score(changed(0, lambda scores: scores * np.where(np.arange(300) == 5, 1e9, 1)[:, None]))
    scorer.score(changed(1, lambda scores: scores + DEVIATION))
    assert story(scorer.alerts) == [("firing", "voice", "rise")]


def test_the_warm_up_is_visible_and_accepting_starts_it_again():
    scorer = Scorer()
    scorer.score(changed(0)[:50])
    assert drift(scorer) == {"state": "warming up", "gathered": pytest.approx(50, abs=2), "shift": None}
    scorer.score(changed(0)[50:])
    assert drift(scorer)["state"] == "watching"
    scorer.score(changed(1, lambda scores: scores + DEVIATION))
    assert drift(scorer)["state"] == "drifted"
    scorer.accept("voice")
    assert (drift(scorer)["state"], scorer.summary()["open_alerts"]) == ("warming up", [])
    for seed in (2, 3):
        scorer.score(changed(seed, lambda scores: scores + DEVIATION))
    assert (drift(scorer)["state"], len(scorer.alerts)) == ("watching", 2)
    scorer.score(changed(0))
    assert scorer.alerts[-1].figures["direction"] == "fall"


@pytest.mark.parametrize("first", [0, 1])
def test_a_failed_matcher_does_not_also_drift(first):
    scorer = Scorer()
    for seed in range(4):
        scorer.score(Fault("reversed", "voice")(changed(seed)) if seed == first else changed(seed))
    assert [alert.rule for alert in scorer.alerts] == ["matcher_failure"] * 2

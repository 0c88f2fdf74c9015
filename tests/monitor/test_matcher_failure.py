"""Who is named, how soon and for what, on simulated streams."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer
from streamfuse.analysis.faults import FAULTS, Fault, shift_labels
from streamfuse.analysis.simulate import SimulatedMatcher, Simulation
from streamfuse.batch.views import dense_rows
from streamfuse.monitor.rules.matcher_failure import MatcherFailureRule
from tests.support.detection import (
    alerts_of,
    episode,
    matchers,
    matrix_batch,
    simulated,
    story,
    take,
    witness,
)
from tests.support.engines import labels_of

RULE = MatcherFailureRule()
CONFLICT = [("firing", "matcher_conflict", None), ("resolved", "matcher_conflict", None)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@cache
def stream(count=4, **options):
    return simulated(matchers=matchers(*[0.9, 0.85, 0.9, 0.8, 0.85][:count]), **options)


def named(name, cause):
    return [("firing", name, cause), ("resolved", name, None)]


def shuffled_alike(batch, names):
    for name in names:
        batch = Fault("shuffled", name, seed=1)(batch)
    return batch


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("before", [0, 200])
@pytest.mark.parametrize(
    "options",
    [
        {"gallery": 30},
        {"count": 3},
        {"shortlist": 10},
        {"correlation": 0.6, "hubs": 0.2},
        {"count": 2, "labelled": True},
    ],
    ids=str,
)
def test_each_fault_is_named_and_its_matcher_returns(kind, before, options, random):
    batch = stream(**options)
    alerts = alerts_of(RULE, episode(witness(batch), witness(batch, (kind, "b")), random, before))
    # One that was never seen alive has no record to look dead against.
    causes = {FAULTS[kind], "misaligned"} if (kind, before) == ("dead", 0) else {FAULTS[kind]}
    assert story(alerts) in [named("b", cause) for cause in causes]
    assert before <= alerts[0].sequence < before + (60 if before else 100)
    assert alerts[1].sequence >= before + 300
    assert alerts[0].message.endswith(alerts[0].figures["next_step"])


def test_a_fault_is_named_in_a_gallery_of_100_000():
    batch = pa.concat_batches(Simulation(gallery=100_000, shortlist=50, labelled=False).batches(60, 10))
    assert story(alerts_of(RULE, witness(batch, ("shuffled", "iris")))) == [("firing", "iris", "misaligned")]


@pytest.mark.parametrize("length", [1, 5])
def test_very_short_lists_are_enough(length, random):
    batch = stream(shortlist=length)
    alerts = alerts_of(RULE, episode(witness(batch), witness(batch, ("shuffled", "a")), random))
    assert story(alerts) == named("a", "misaligned")


def test_matchers_that_share_their_mistakes_check_each_other_with_nobody_enrolled(random):
    batch = stream(correlation=0.85, unenrolled=1)
    alerts = alerts_of(RULE, episode(witness(batch), witness(batch, ("shuffled", "a")), random))
    assert [(alert.state, alert.matcher) for alert in alerts] == [("firing", "a"), ("resolved", "a")]


def test_a_stuck_shortlist_is_named_whichever_column_it_is():
    batch = simulated(60, shortlist=100)
    assert story(alerts_of(RULE, witness(batch, ("stuck", "voice")))) == [("firing", "voice", "stuck")]


def test_two_matchers_broken_at_once_are_both_named(random):
    broken = witness(stream(), ("shuffled", "a"), ("dead", "c"))
    alerts = alerts_of(RULE, episode(witness(stream()), broken, random))
    assert sorted(story(alerts)) == sorted(named("a", "misaligned") + named("c", "dead"))


def test_two_that_share_a_wrong_mapping_lose_to_three(random):
    alerts = alerts_of(RULE, episode(witness(stream(5)), witness(shuffled_alike(stream(5), "ab")), random))
    failures = [alert for alert in alerts if alert.matcher]
    assert sorted(story(failures)) == sorted(named("a", "misaligned") + named("b", "misaligned"))


@pytest.mark.parametrize(("count", "names"), [(2, "a"), (4, "ab")])
@pytest.mark.parametrize("before", [0, 200])
def test_an_even_split_is_a_conflict_and_removes_nobody(count, names, before, random):
    broken = witness(shuffled_alike(stream(count), names))
    alerts = alerts_of(RULE, episode(witness(stream(count)), broken, random, before, during=3000))
    assert story(alerts) == CONFLICT
    assert alerts[0].sequence < before + 100


@pytest.mark.parametrize("kind", ["dead", "reversed", "stuck", "silent"])
def test_one_of_two_is_named_when_its_own_scores_show_it(kind, random):
    alerts = alerts_of(RULE, episode(witness(stream(2)), witness(stream(2), (kind, "a")), random))
    assert story(alerts) == named("a", kind)


def test_a_matcher_that_never_looks_sure_is_not_blamed_for_its_peer(random):
    scores = {name: dense_rows(stream(2)[name]) for name in "ab"}
    scores["a"] = scores["a"].argsort(axis=1).argsort(axis=1).astype(float)
    batch = matrix_batch(Simulation().ids, scores)
    alerts = alerts_of(RULE, episode(witness(batch), witness(batch, ("shuffled", "b")), random, before=400))
    assert story(alerts) == CONFLICT


def test_a_lone_matcher_is_named_but_stays():
    scorer = Scorer()
    results = scorer.score(Fault("stuck", "a")(stream(1)))
    assert story(scorer.alerts) == [("firing", "a", "stuck")]
    assert results["counted"].to_pylist() == [["a"]] * len(results)


@pytest.mark.parametrize("options", [{"count": 2}, {"count": 4}, {"gallery": 30}], ids=str)
def test_shifted_labels_blame_no_matcher(options, random):
    batch = stream(labelled=True, **options)
    assert not alerts_of(RULE, episode(witness(batch), witness(shift_labels(batch)), random, during=5000))


def test_labels_overrule_a_majority_that_shares_a_wrong_mapping():
    alerts = alerts_of(RULE, witness(shuffled_alike(stream(labelled=True), "abc")))
    assert sorted(story(alerts)) == [("firing", name, "misaligned") for name in "abc"]


def test_late_labels_settle_a_conflict():
    labelled = stream(2, labelled=True)
    scorer = Scorer()
    scorer.score(Fault("shuffled", "b")(stream(2)))
    assert story(scorer.alerts) == CONFLICT[:1]
    scorer.label(labels_of(labelled[:60]))
    assert story(scorer.alerts[1:]) == [CONFLICT[1], ("firing", "b", "misaligned")]
    scorer.score(stream(2).set_column(0, "probe_id", [f"later-{n}" for n in range(len(labelled))]))
    assert story(scorer.alerts[3:]) == [("resolved", "b", None)]
    scorer.label(labels_of(labelled[60:]))
    assert not [alert for alert in scorer.alerts[4:] if alert.matcher]


@pytest.mark.parametrize("share", [0.3, 0.4, 0.5, 0.7])
def test_a_partly_shuffled_gallery_is_named_once(share, random):
    scores = {name: dense_rows(stream()[name]).copy() for name in "abcd"}
    moved = int(share * 500)
    scores["c"][:, :moved] = np.roll(scores["c"][:, :moved], 1, axis=1)
    broken = witness(matrix_batch(Simulation().ids, scores))
    alerts = alerts_of(RULE, episode(witness(stream()), broken, random, during=20_000))
    assert story(alerts) == named("c", "misaligned")


def test_a_new_cause_is_announced_and_the_matcher_stays_out():
    scorer = Scorer()
    scorer.score(Fault("silent", "a")(stream()))
    results = scorer.score(Fault("shuffled", "a")(stream()))
    assert story(scorer.alerts) == [("firing", "a", "silent"), ("firing", "a", "misaligned")]
    assert [alert.figures["onset"] for alert in scorer.alerts] == [0, 0]
    assert not any("a" in counted for counted in results["counted"].to_pylist())


def test_a_matcher_missing_from_the_batches_is_silent():
    scorer = Scorer()
    scorer.score(stream())
    scorer.score(stream().drop_columns(["d"]))
    assert story(scorer.alerts) == [("firing", "d", "silent")]


def test_a_matcher_that_scores_everyone_alike_is_dead():
    scores = {name: dense_rows(stream()[name]) for name in "abc"} | {"d": np.zeros((400, 500))}
    assert story(alerts_of(RULE, witness(matrix_batch(Simulation().ids, scores)))) == [
        ("firing", "d", "dead")
    ]


def test_scores_negated_before_the_shortlist_is_cut_are_reversed(random):
    scores = {name: dense_rows(stream()[name]) for name in "abcd"}
    healthy, broken = (
        witness(matrix_batch(Simulation().ids, scores | {"c": sign * scores["c"]}, 50)) for sign in (1, -1)
    )
    assert story(alerts_of(RULE, episode(healthy, broken, random))) == named("c", "reversed")


@pytest.mark.parametrize("seed", range(4))
def test_a_lagging_matcher_is_misaligned_although_it_often_answers_for_a_stranger(seed):
    alerts = alerts_of(RULE, witness(simulated(200, unenrolled=0.6, seed=seed), ("lagging", "iris")))
    assert story(alerts) == [("firing", "iris", "misaligned")]


def test_a_frozen_sensor_is_stuck_although_its_scores_jitter(random):
    scores = {name: dense_rows(stream()[name]) for name in "abcd"}
    scores["a"] = scores["a"][0] + random.normal(0, 0.01, (400, 500))
    assert story(alerts_of(RULE, witness(matrix_batch(Simulation().ids, scores)))) == [
        ("firing", "a", "stuck")
    ]


def test_repeated_probes_only_stretch_the_delay(random):
    once = episode(witness(stream()), witness(stream(), ("shuffled", "a")), random)
    alerts = alerts_of(RULE, take(once, np.repeat(once.sequence, 3)))
    assert story(alerts) == named("a", "misaligned")
    assert alerts[0].sequence < 3 * 200 + 60


def test_one_of_64_matchers_is_named():
    many = tuple(SimulatedMatcher(f"m{number}", 0.8) for number in range(64))
    batch = simulated(150, matchers=many, gallery=100, correlation=0.3)
    assert story(alerts_of(RULE, witness(batch, ("shuffled", "m9")))) == [("firing", "m9", "misaligned")]


@pytest.mark.parametrize("change", [np.nan, 0.5])
def test_a_nan_or_constant_matcher_is_named_although_one_person_makes_every_probe(change):
    batch = simulated(400, matchers=matchers(0.9, 0.9, 0.9), gallery=100, repeats=400)
    scores = {name: dense_rows(batch[name]).copy() for name in "abc"}
    scores["b"][200:] = change
    (alert,) = alerts_of(RULE, witness(matrix_batch(Simulation(gallery=100).ids, scores)))
    assert (alert.matcher, alert.figures["onset"]) == ("b", 200)
    assert alert.sequence < 300


def test_shadows_are_named_but_convict_nobody():
    shadows = {name: {"mode": "shadow"} for name in "cde"}
    scorer = Scorer(matchers=shadows)
    scorer.score(shuffled_alike(stream(5), "cde"))
    assert sorted(story(scorer.alerts)) == [("firing", name, "misaligned") for name in "cde"]
    scorer = Scorer(matchers=shadows)
    scorer.score(Fault("shuffled", "a")(stream(5)))
    assert [alert.rule for alert in scorer.alerts if alert.matcher in (None, "a", "b")] == [
        "matcher_conflict"
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shared", [0.0, 0.7])
def test_an_undeclared_distance_is_named_beside_one_weak_matcher(seed, shared):
    random = np.random.default_rng(seed)
    mates, (common, *own) = np.eye(60)[random.integers(0, 60, 600)], random.normal(size=(3, 600, 60))
    face, iris = (shared * common + np.sqrt(1 - shared**2) * noise + 2.5 * mates for noise in own)
    scorer = Scorer()
    scorer.score({"face": face[:300], "iris": 10 - iris[:300]})
    scorer.score({"face": face[300:], "iris": 10 + iris[300:]})
    failures = [own for own in scorer.alerts if own.rule == "matcher_failure"]
    assert [(own.state, own.matcher, own.figures.get("cause")) for own in failures] == named(
        "iris", "reversed"
    )
    assert failures[0].sequence < 150

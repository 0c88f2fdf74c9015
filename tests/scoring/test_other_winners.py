"""The winner with one matcher toggled is that of a real second scoring, and a shadow changes no answer."""

from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.plugin import AdditiveFuser
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings
from streamfuse.testing import check_fuser
from tests.support.awkward import awkward
from tests.support.methods import FUSERS, labelled, plan_for, registry

ANSWER = ["candidates", "scores", "match", "counted", "partial"]

METHODS = [
    ("surprisal", "sum"),
    ("zscore", "sum"),
    ("wscore", "lr"),
    ("surprisal", "rrf"),
    ("wscore", "mean"),
    ("minmax", "borda"),
]


def in_shadow(plan, *names):
    return replace(plan, matchers=tuple(replace(own, shadow=own.name in names) for own in plan.matchers))


def answers(scored):
    return [
        (next(iter(row["candidates"]), None), next(iter(row["scores"]), None), row["match"])
        for row in scored.results.select(["candidates", "scores", "match"]).to_pylist()
    ]


def others(scored, name, suffix):
    rows = scored.results["matchers"].field(name).to_pylist()
    return [(row[f"winner_{suffix}"], row[f"score_{suffix}"], row[f"match_{suffix}"]) for row in rows]


def assert_toggles_are_real(batch, plan, shadows=(), out=()):
    """Returns how many winners a toggle changed."""
    scored = score(batch, in_shadow(plan, *shadows).without(*out))
    for number, name in enumerate(plan.names):
        if name in shadows:
            second = score(batch, in_shadow(plan, *set(shadows) - {name}).without(*out))
            expected = answers(scored), answers(second)
        else:
            second = score(batch, in_shadow(plan, *shadows).without(name, *out))
            expected = answers(second), [(None, None, None)] * len(batch)
        assert (others(scored, name, "without"), others(scored, name, "with")) == expected
        assert (scored.evidence.other_winner[:, number] == second.evidence.winner).all()
    return (scored.evidence.other_winner != scored.evidence.winner[:, None]).sum()


def awkward_plan(seed, normalizer, fusion):
    batch, settings, *_ = awkward(seed)
    decision = {"threshold": 0.8, "matchers": {"a": {"threshold_without": 2.5}}} if seed % 3 else {}
    methods = {"normalizer": normalizer, "fusion": fusion, "cutoff": None if seed % 7 else 0.3}
    return batch, make_plan(
        make_settings(settings, methods, decision), list(settings["matchers"]), registry()
    )


@pytest.mark.parametrize(("normalizer", "fusion"), METHODS)
def test_toggling_a_matcher_equals_a_second_scoring(normalizer, fusion):
    changed = 0
    for seed in range(4000, 4036):
        batch, plan = awkward_plan(seed, normalizer, fusion)
        shadows, out = [((), ()), ("b", ()), ((), "b"), ("ac", "d")][seed % 4]
        changed += assert_toggles_are_real(batch, plan, shadows, out)
    assert changed > 100


@pytest.mark.parametrize("fusion", FUSERS)
def test_that_holds_for_every_fuser(fusion):
    batch = labelled("xyz", probes=40, lift=1.5)
    plan = replace(plan_for(batch, normalizer="wscore", fusion=fusion), threshold=0.9)
    assert assert_toggles_are_real(batch, plan, shadows=["y"])


def test_a_term_that_dwarfs_the_others_hides_nobody():
    lists = {
        "x": [{"a": 1e30, "b": 1e30, "c": 1e30}],
        "y": [{"a": 1, "b": 3, "c": 2}],
        "z": [{"a": 1, "b": 0, "c": 1.5}],
    }
    (result,) = Scorer("raw").score(make_batch(["p"], lists)).to_pylist()
    assert (result["matchers"]["x"]["winner_without"], result["matchers"]["x"]["score_without"]) == ("c", 3.5)


@pytest.mark.parametrize(("normalizer", "fusion"), METHODS)
def test_a_shadow_changes_not_one_bit_of_an_answer(normalizer, fusion):
    for seed in range(5000, 5040):
        batch, plan = awkward_plan(seed, normalizer, fusion)
        if len(plan.matchers) > 1:
            rest = replace(plan, matchers=plan.matchers[1:])
            expected = score(batch.drop_columns("a"), rest).results.select(ANSWER).to_pylist()
            # The threshold of a matcher that is out would apply to it as to one that is in quarantine.
            plan = replace(plan, matchers=(replace(plan.matchers[0], threshold_without=None), *rest.matchers))
            for given in (batch, batch.drop_columns("a")):
                assert score(given, in_shadow(plan, "a")).results.select(ANSWER).to_pylist() == expected, seed


def test_a_trained_fuser_has_no_answer_with_a_shadow_that_it_never_saw():
    batch = labelled("xyz", probes=40)
    trained = plan_for(batch.drop_columns("z"), fusion="logistic")
    plan = replace(trained, matchers=(*trained.matchers, replace(trained.matchers[0], name="z", shadow=True)))
    scored = score(batch, plan)
    assert others(scored, "z", "with") == [(None, None, None)] * 40
    assert others(scored, "z", "without") == answers(score(batch.drop_columns("z"), trained))
    assert np.array_equal(scored.evidence.other_winner[:, 2], scored.evidence.winner)


def test_the_conformance_check_refuses_terms_that_depend_on_other_matchers():
    class Shares(AdditiveFuser):
        name = "shares"

        def terms(self, ballot):
            return ballot.scores / np.maximum(ballot.counted.sum(axis=0), 1)

    with pytest.raises(AssertionError, match="terms depend on the other matchers"):
        check_fuser(Shares)

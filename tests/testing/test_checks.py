"""A broken plugin for every check, so that none can pass whatever it is given."""

from itertools import count

import numpy as np
import pytest
from pydantic import Field

from streamfuse.plugin import Alert, AlertRule, Fuser, Learner, Normalizer
from streamfuse.testing import check_fuser, check_normalizer, check_rule
from tests.support.methods import labelled


def plugin(base, **members):
    annotations = {"secret": float} if "secret" in members else {}
    return type(
        "Broken",
        (base,),
        {"name": "broken", "__module__": __name__, "__annotations__": annotations, **members},
    )


def normalizer(function, **members):
    return plugin(Normalizer, normalize=lambda self, scores, rows: function(scores, rows), **members)


def fuser(function, **members):
    return plugin(Fuser, fuse=lambda self, ballot: function(ballot), **members)


def nan_if(condition):
    return normalizer(lambda scores, rows: np.where(condition(scores, rows), np.nan, scores))


def total(ballot):
    return ballot.scores.sum(axis=0)


def raising(*_):
    raise RuntimeError("broken")


ticks = count()
UNFITTED = {"needs_fit": property(lambda self: True)}
SECRET = {"secret": Field(0.0, exclude=True)}

NORMALIZERS = [
    ("fit", normalizer(lambda scores, rows: scores, **UNFITTED)),
    ("read-only input", normalizer(lambda scores, rows: np.negative(scores, out=scores))),
    ("ordinary scores", normalizer(lambda scores, rows: scores.T)),
    ("ordinary scores", normalizer(lambda scores, rows: scores + 1, bounds=(0, 1))),
    ("ordinary scores", normalizer(lambda scores, rows: scores, fallback=lambda self, rows: True)),
    ("tied scores", nan_if(lambda scores, rows: rows.top[:, 2:3] == rows.top[:, 3:4])),
    ("constant scores", normalizer(lambda scores, rows: (scores - rows.mean) / rows.std)),
    ("a flat tail", nan_if(lambda scores, rows: (rows.top[:, 1:2] == rows.min) & (rows.std > 0))),
    ("missing scores", normalizer(lambda scores, rows: scores - scores.mean(axis=1, keepdims=True))),
    ("short lists", normalizer(lambda scores, rows: scores - rows.top[:, 4:5])),
    ("empty rows", normalizer(lambda scores, rows: scores - np.nanargmax(scores, axis=1)[:, None])),
    ("negative scores", normalizer(lambda scores, rows: np.sqrt(scores))),
    ("huge scores", normalizer(lambda scores, rows: np.exp(scores))),
    ("tiny scores", nan_if(lambda scores, rows: np.abs(rows.max) < 1e-9)),
    ("one candidate", normalizer(lambda scores, rows: scores - np.nan_to_num(scores[:, [1]]))),
    ("no scores", normalizer(lambda scores, rows: scores + 1 // int(rows.count.max()))),
    ("missing context", normalizer(lambda s, rows: s * rows.context["q"], context_columns=("q",))),
    ("repeatability", normalizer(lambda scores, rows: scores + next(ticks))),
    ("batch independence", normalizer(lambda scores, rows: scores - np.nansum(scores))),
    ("padding", normalizer(lambda scores, rows: scores - np.nansum(scores, axis=1, keepdims=True))),
    ("candidate order", normalizer(lambda scores, rows: np.argsort(np.argsort(scores, kind="stable")))),
    ("monotonic", normalizer(lambda scores, rows: -scores, monotonic=True)),
    (
        "depth",
        normalizer(
            lambda s, rows: s - np.fmax.reduce(s, axis=1)[:, None],
            monotonic=True,
            depth=property(lambda _: 0),
        ),
    ),
    (
        "log_survival",
        normalizer(lambda s, rows: s.clip(0, 1), bounds=(0, 1), log_survival=lambda _, s, rows: s * 0),
    ),
    (
        "round trip",
        plugin(Normalizer, normalize=lambda self, scores, rows: scores + self.secret, **SECRET)(secret=1),
    ),
]

FUSERS = [
    ("fit", fuser(total, **UNFITTED)),
    ("read-only input", fuser(lambda ballot: np.negative(ballot.scores, out=ballot.scores)[0])),
    ("ordinary scores", fuser(lambda ballot: ballot.scores)),
    ("tied scores", fuser(lambda ballot: 1 / ballot.scores.std(axis=0))),
    ("constant scores", fuser(lambda ballot: total(ballot) / np.ptp(total(ballot), axis=1, keepdims=True))),
    ("missing scores", fuser(lambda ballot: -ballot.ranks.sum(axis=0))),
    ("failed matchers", fuser(lambda ballot: total(ballot) / ballot.counted[0])),
    ("one candidate", fuser(lambda ballot: total(ballot) - total(ballot)[:, [1]])),
    ("missing context", fuser(lambda b: total(b) * b.context["q"], context_columns=("q",))),
    ("repeatability", fuser(lambda ballot: total(ballot) + next(ticks))),
    ("batch independence", fuser(lambda ballot: total(ballot) - total(ballot).max())),
    ("padding", fuser(lambda ballot: total(ballot) / ballot.scores.shape[2])),
    ("candidate order", fuser(lambda ballot: ballot.listed.any(axis=0).cumsum(axis=1))),
    ("absent matcher", fuser(lambda ballot: ballot.scores.min(axis=0))),
    ("weighted", fuser(total, weighted=True)),
    ("monotonic", fuser(lambda ballot: -total(ballot), monotonic=True)),
    (
        "monotonic",
        fuser(lambda ballot: total(ballot) + ballot.listed.sum(axis=(0, 2))[:, None], monotonic=True),
    ),
    ("round trip", plugin(Fuser, fuse=lambda self, ballot: total(ballot) + self.secret, **SECRET)(secret=1)),
]


def fire(sequences):
    return [Alert(rule="broken", state="firing", sequence=at, message="") for at in sequences]


def rule(function, **members):
    return plugin(AlertRule, observe=lambda self, evidence, state: function(evidence, state), **members)


def remembering(self, evidence, state):
    # Starts afresh with each stream, but keeps its memory on the instance.
    if evidence.sequence[0] == 0:
        vars(self)["_began"] = True
    return fire(evidence.sequence[evidence.sequence == 30]) if "_began" in vars(self) else ()


RULES = [
    ("valid alerts and state", rule(lambda evidence, state: fire([10**9]))),
    ("valid alerts and state", rule(lambda evidence, state: state.update(seen={1, 2}))),
    ("read-only input", rule(lambda evidence, state: evidence.mean.fill(0))),
    ("repeatability", rule(lambda evidence, state: fire([next(ticks) % 40]))),
    ("batch independence", rule(lambda evidence, state: fire(evidence.sequence[-1:]))),
    ("round trip", plugin(AlertRule, observe=remembering)),
    ("report", rule(lambda evidence, state: (), report=lambda *_: {"share": float("nan")})),
    ("relabel", rule(lambda evidence, state: (), relabel=raising)),
    ("accept", rule(lambda evidence, state: (), accept=raising)),
    (
        "axes",
        rule(lambda *_: (), axes={"runs": ("segment", "matcher")}, start=lambda *_: {"runs": np.zeros(2)}),
    ),
    (
        "axes",
        rule(
            lambda *_: (), axes={"runs": ("segment",)}, start=lambda _, own: {"runs": np.zeros((1, len(own)))}
        ),
    ),
    (
        "missing context",
        rule(
            lambda e, _: [np.nanargmax(e.context["q"])][:0] if e.sequence[0] > 39 else (),
            context_columns=("q",),
        ),
    ),
    ("changing matchers", rule(lambda evidence, state: [evidence.matchers.index("x")][:0])),
]


def learner(observe, learn=lambda self, state, statistics: self.updated(shift=state["sum"])):
    class Broken(Normalizer, Learner):
        name = "broken"
        shift: float = 0.0

        def start(self, matchers):
            return {"sum": 0.0}

        def observe(self, evidence, state):
            state["sum"] += observe(evidence)

        def learn(self, matchers, state, statistics):
            return learn(self, state, statistics)

        def normalize(self, scores, rows):
            return scores - self.shift

    return Broken


NORMALIZERS += [
    ("learning", learner(lambda _: 0, lambda self, _, statistics: self.updated(shift=statistics.mean[0]))),
    ("batch independence", learner(lambda evidence: np.nansum(evidence.mean))),
]


@pytest.mark.parametrize(("check", "broken"), NORMALIZERS)
def test_a_broken_normalizer_fails(check, broken):
    with pytest.raises(AssertionError, match=f"normalizer 'broken' fails the check '{check}'"):
        check_normalizer(broken)


@pytest.mark.parametrize(("check", "broken"), FUSERS)
def test_a_broken_fuser_fails(check, broken):
    with pytest.raises(AssertionError, match=f"fuser 'broken' fails the check '{check}'"):
        check_fuser(broken)


@pytest.mark.parametrize(("check", "broken"), RULES)
def test_a_broken_rule_fails(check, broken):
    with pytest.raises(AssertionError, match=f"rule 'broken' fails the check '{check}'"):
        check_rule(broken, batch=labelled(probes=40))


def test_a_plugin_of_another_kind_fails():
    with pytest.raises(AssertionError, match="Expected a Normalizer"):
        check_normalizer(fuser(total))


def test_a_rule_is_shown_segments_that_it_has_to_keep_apart():
    def observe(evidence, state):
        state["seen"][evidence.segment] += 1

    def start(self, matchers):
        return {"seen": np.zeros(1)}

    check_rule(rule(observe, start=start, axes={"seen": ("segment",)}))
    with pytest.raises(AssertionError, match="IndexError"):
        check_rule(rule(observe, start=start))


def test_context_is_made_from_the_authors_values():
    def normalize(scores, rows):
        shifts = [
            {"north": 1, "south": 2}[site] if site == site else 0 for site in rows.context["site"][:, 0]
        ]
        return scores + np.c_[shifts]

    by_site = normalizer(normalize, context_columns=("site",))
    check_normalizer(by_site, context={"site": ["north", "south"]})
    with pytest.raises(AssertionError, match="KeyError"):
        check_normalizer(by_site)


def test_the_authors_scores_are_tried_too():
    fussy = nan_if(lambda scores, rows: (scores > 4) & (scores < 100))
    check_normalizer(fussy)
    with pytest.raises(AssertionError, match="fails the check 'your scores'"):
        check_normalizer(fussy, batch=labelled())

"""Normalizers, fusers and rules that learn from the stream."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import streamfuse
from streamfuse import Scorer, SettingsError, make_batch
from streamfuse.plugin import Alert, AlertRule, Array, Fuser, Learner, Normalizer
from streamfuse.plugin.chain import chained
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.testing import check_normalizer, check_rule
from tests.support.engines import configured, cut
from tests.support.methods import labelled


class Centred(Normalizer, Learner):
    """Less the mean of all earlier scores."""

    name = "centred"
    centre: float = 0.0

    def learn(self, matchers, state, statistics):
        return self.updated(centre=np.nan_to_num(statistics.mean[0]))

    def normalize(self, scores, rows):
        return scores - self.centre


class UnderBest(Normalizer, Learner):
    """Less the best score of all earlier probes."""

    name = "underbest"
    adjustable = ("times",)
    times: float = 1.0
    other: int = 0
    best: float = 0.0

    def start(self, matchers):
        return {"best": 0.0, "mates": 0.0, "seen": 0, "for": list(matchers), "late": []}

    def observe(self, evidence, state):
        state["best"] = np.fmax.reduce(evidence.top_scores[:, 0, 0], initial=state["best"])
        state["mates"] = np.fmax.reduce(evidence.mate_score[:, 0], initial=state["mates"])
        state["seen"] += len(evidence.sequence)
        sizes = {size for own in vars(evidence).values() for size in getattr(own, "shape", ())[1:]}
        assert 3 not in sizes, "an array still has all three matchers"

    def relabel(self, labels, state):
        state["late"] = labels.top_id.shape

    def learn(self, matchers, state, statistics):
        return self.updated(best=state["best"])

    def report(self, matchers, state):
        return state

    def normalize(self, scores, rows):
        return self.times * (scores - self.best)


class Square(Normalizer):
    name = "square"

    def normalize(self, scores, rows):
        return np.clip(scores, -1e9, 1e9) ** 2


PLUGINS = [Centred, UnderBest, Square]


@pytest.fixture(scope="module")
def scores():
    return np.random.default_rng(0).normal(np.reshape([0, 50, -7], (3, 1, 1)), size=(3, 200, 30))


@pytest.fixture(scope="module")
def batch(scores):
    return make_batch(range(200), dict(zip("xyz", scores, strict=True)), truth=[0] * 200)


def scorer_for(normalizer, **settings):
    return Scorer(normalizer, "sum", 30, plugins=PLUGINS, quarantine=False, **settings)


def states(scorer, step=0):
    return {name: own[str(step)] for name, own in scorer.summary()["normalizers"].items()}


@pytest.mark.parametrize(
    ("normalizer", "before", "learned"),
    [
        ("centred", np.positive, np.mean),
        ("square+centred", np.square, np.mean),
        ("underbest", np.positive, lambda seen: max(seen.max(), 0)),
        ("square+underbest", np.square, np.max),
    ],
)
def test_each_matcher_learns_from_what_it_was_given_before_the_last_step(
    scores, batch, normalizer, before, learned
):
    results = scorer_for(normalizer).score(batch)
    plans = np.array(results["plan"])
    assert len(set(plans)) > 3
    for probe, found in enumerate(results["scores"].to_pylist()):
        known = np.searchsorted(plans, plans[probe])
        parts = [own[probe] - (learned(own[:known]) if known else 0) for own in before(scores)]
        assert found == pytest.approx(np.sort(sum(parts))[::-1])


@pytest.mark.parametrize("size", [1, 45])
def test_batches_and_saves_change_no_bit(batch, size, tmp_path):
    whole = scorer_for("underbest+square+centred").score(batch[:100])
    scorer, parts = scorer_for("underbest+square+centred"), []
    for part in cut(batch[:100], size):
        parts.append(scorer.score(part))
        if len(parts) in (1, 70):
            scorer.save(tmp_path / "saved")
            scorer = Scorer.load(tmp_path / "saved", PLUGINS)
    assert pa.concat_batches(parts).equals(whole)


def test_a_stream_on_disk_replays_them(batch, tmp_path):
    settings = {"normalizer": "underbest+centred", "fusion": "sum", "plugins": PLUGINS}
    parts = []
    for part in cut(batch, 70):
        with closing(Store(tmp_path, configured("xyz", **settings), tuple("xyz"))) as store:
            parts += Partition(store).process([part])
    assert pa.concat_batches(parts).equals(Scorer(**settings).score(batch))


def test_a_normalizer_is_shown_its_own_matcher_alone(scores, batch):
    scorer = scorer_for("square+underbest")
    scorer.score(batch)
    scorer.label({0: 1, 1: 2})
    for (name, state), own in zip(states(scorer, 1).items(), scores, strict=True):
        assert (state["for"], state["late"]) == ([name], [2, 1])
        assert (state["best"], state["mates"]) == ((own**2).max(), (own[:, 0] ** 2).max())


@pytest.mark.parametrize(
    ("change", "seen"),
    [
        ({"x": {"mode": "off"}, "w": {}}, {"y": 60, "z": 60, "w": 10}),
        ({"y": {"normalizer": "underbest:times=2"}}, {"x": 60, "y": 60, "z": 60}),
        ({"y": {"normalizer": "underbest:other=2"}}, {"x": 60, "y": 10, "z": 60}),
        ({"y": {"direction": "distance"}}, {"x": 60, "y": 10, "z": 60}),
        ({"y": {"normalizer": "zscore"}}, {"x": 60, "z": 60}),
    ],
)
def test_a_live_change_starts_afresh_only_what_it_spoils(batch, change, seen):
    scorer = scorer_for("underbest")
    scorer.score(batch[:50].drop_columns("truth"))
    scorer.configure(matchers=change)
    scorer.score(batch[50:60].drop_columns("truth"))
    assert {name: own["seen"] for name, own in states(scorer).items()} == seen


def test_a_change_of_an_earlier_step_spoils_a_later_one(batch):
    scorer = scorer_for("square+underbest")
    scorer.score(batch[:50])
    reset = scorer.configure(matchers={"y": {"normalizer": "zscore+underbest"}})["reset"]
    assert [key for key in reset if key.startswith("normalizers")] == ["normalizers.y.1"]
    assert {name: own["seen"] for name, own in states(scorer, 1).items()} == {"x": 50, "y": 0, "z": 50}


def test_a_model_holds_what_was_learned_and_learns_no_more(scores, batch):
    model = streamfuse.fit(batch, normalizer="centred", fusion="sum", fpir=None, plugins=PLUGINS)
    results = Scorer(model=model, plugins=PLUGINS, quarantine=False).score(batch)
    best = (scores - scores.mean(axis=(1, 2), keepdims=True)).sum(axis=0).max(axis=1)
    assert [own[0] for own in results["scores"].to_pylist()] == pytest.approx(best)


def test_nothing_is_fitted_to_results_that_will_change(batch):
    with pytest.raises(SettingsError, match="'znorm' cannot be fitted to the results of 'centred'"):
        streamfuse.fit(batch, normalizer="centred+znorm", fusion="sum", plugins=PLUGINS)


class Outlier(AlertRule, Learner):
    name = "outlier"
    highest: dict[str, float] = {}  # noqa: RUF012

    def learn(self, matchers, state, statistics):
        by_site = {site: own.max[0] for site, own in statistics.segments.items() if own.count[0]}
        return self.updated(highest=by_site)

    def observe(self, evidence, state):
        for probe, best in enumerate(evidence.top_scores[:, 0, 0]):
            usual = self.highest.get(evidence.segments[evidence.segment[probe]], np.inf)
            yield Alert.at(self, evidence, probe, firing=best > usual + 5, message="")


def test_a_rule_can_use_each_segments_statistics(scores):
    given = scores[0] + np.tile([[0], [20]], (100, 1))
    given[150] += 10  # no more than the other site's usual
    scorer = Scorer(fusion="sum", by="site", plugins=[Outlier])
    scorer.score(make_batch(range(200), {"x": given}, context={"site": ["north", "south"] * 100}))
    raised = [(own.state, own.segment, own.sequence) for own in scorer.alerts if own.rule == "outlier"]
    assert raised == [("firing", "north", 150), ("resolved", "north", 152)]


def test_the_statistics_are_those_of_numpy(scores):
    shown = []

    class Listening(Fuser, Learner):
        name = "listening"

        def learn(self, matchers, state, statistics):
            shown.append(statistics)
            return self

        def fuse(self, ballot):
            return ballot.scores[0]

    given = scores[:2, :32].copy()
    given[1, :5] = np.nan
    batch = make_batch(range(32), dict(zip("xy", given, strict=True)), truth=given[0].argmax(axis=1))
    Scorer(fusion=Listening(), similarity=["x", "y"]).score(batch)
    first, last = shown[0], shown[-1]
    assert np.isnan([first.mean, first.std, first.min, first.max, first.rank1]).all()
    assert np.array([last.probes, last.answered, last.count]).tolist() == [[32, 32], [32, 27], [960, 810]]
    for name in ("mean", "std", "min", "max"):
        assert getattr(last, name) == pytest.approx(getattr(np, f"nan{name}")(given, axis=(1, 2)))
    assert last.rank1[0] == 1


class Quantiles(Normalizer):
    name = "quantiles"
    bounds = (0, 1)
    table: Array | None = None

    @property
    def needs_fit(self):
        return self.table is None

    def fit(self, training):
        return self.updated(table=np.sort(training.impostor).astype(np.float32))

    def normalize(self, scores, rows):
        return np.searchsorted(self.table, scores) / len(self.table)


def test_a_model_stores_a_trained_plugins_arrays(tmp_path):
    batch = labelled("x")
    streamfuse.fit(batch, normalizer="quantiles", fusion="sum", plugins=[Quantiles]).save(
        tmp_path / "model.json"
    )
    scorer = Scorer(model=tmp_path / "model.json", plugins=[Quantiles], top=30)
    scores = np.array(batch["x"].to_pylist())
    impostors = scores[np.arange(30) != np.array(batch["truth"].to_pylist(), int)[:, None]].astype(np.float32)
    expected = (impostors < np.sort(scores[0])[::-1, None]).mean(axis=1)
    assert scorer.score(batch)["scores"][0].as_py() == expected.tolist()


def test_they_pass_the_kit():
    check_normalizer(Quantiles)
    check_normalizer(chained([Square(), Centred()]))
    check_normalizer(UnderBest)
    check_rule(Outlier)

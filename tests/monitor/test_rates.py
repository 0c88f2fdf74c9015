import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from tests.support.detection import simulated


def told(scorer):
    return [(alert.rule, alert.state, alert.matcher, alert.figures.get("cause")) for alert in scorer.alerts]


def without(batch, names, share):
    gone = pa.array(np.arange(len(batch)), mask=np.random.default_rng(0).random(len(batch)) < share)
    for name in names:
        batch = batch.set_column(
            batch.schema.get_field_index(name), batch.field(name), batch[name].take(gone)
        )
    return batch


@pytest.mark.parametrize("strangers", [0.0, 0.9])
def test_the_first_threshold_for_an_fpir_is_no_change_of_the_match_rate(strangers):
    scorer = Scorer(fpir=0.05)
    results = scorer.score(simulated(6000, gallery=100, unenrolled=strangers, labelled=True))
    assert 0 < results["match"].null_count < 3000
    assert told(scorer) == []


@pytest.mark.parametrize(
    ("names", "rule", "matcher"),
    [(["iris"], "missing_answers", "iris"), (["face", "finger", "iris", "voice"], "unanswered_probes", None)],
)
def test_a_lasting_share_of_failures_is_one_alert(names, rule, matcher):
    scorer, batch = Scorer(), simulated(600, gallery=100)
    for part in (without(batch, names, 0.03), without(batch, names, 0.5), batch):
        scorer.score(part)
    assert told(scorer) == [(rule, "firing", matcher, "failed"), (rule, "resolved", matcher, None)]
    fired = scorer.alerts[0]
    assert 570 < fired.figures["onset"] < 610 < fired.sequence < 750
    assert fired.figures["share"] == pytest.approx(0.5, abs=0.12)


def test_a_matcher_that_batches_often_lack_is_late():
    scorer, batch = Scorer(), simulated(200, gallery=100)
    for start in range(0, 200, 5):
        scorer.score(batch[start : start + 5].drop_columns(["iris"] if start % 10 else []))
    assert told(scorer) == [("missing_answers", "firing", "iris", "late")]


def test_empty_lists_are_an_alert_only_if_they_are_new():
    def stream(share):
        empty = np.random.default_rng(0).random(1000) < share
        return make_batch(range(1000), {"a": [{} if none else {n: n} for n, none in enumerate(empty)]})

    watchlist, broken = Scorer(), Scorer()
    for scorer, shares in ((watchlist, (0.9, 0.9)), (broken, (0, 0.5))):
        for share in shares:
            scorer.score(stream(share))
    assert (told(watchlist), told(broken)) == ([], [("unanswered_probes", "firing", None, "empty")])


@pytest.mark.parametrize(("usual", "then", "cause"), [(0.01, 0.09, "rise"), (0.99, 0.8, "fall")])
def test_a_jump_in_the_match_rate_is_reported(usual, then, cause):
    scorer = Scorer(threshold=17)
    scorer.score(simulated(2000, gallery=100, unenrolled=1 - usual))
    assert not scorer.alerts
    scorer.score(simulated(1000, gallery=100, unenrolled=1 - then, seed=1))
    assert told(scorer) == [("match_rate", "firing", None, cause)]
    assert scorer.alerts[0].figures["onset"] == pytest.approx(2000, abs=100)

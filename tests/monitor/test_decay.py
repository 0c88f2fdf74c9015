"""A matcher that slowly gets worse is noticed without labels. A change of traffic is not taken for that."""

from contextlib import closing
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.engines import configured, cut
from tests.support.streams import read_output, to_rounding

NAMES, GALLERY = ("a", "b", "c", "d"), 200
HEALTHY, SLIDE, AFTER = 2000, 3000, 1500
# The share of the probes on which `a` finds the mate.
RANK1 = np.r_[np.full(HEALTHY, 0.85), np.linspace(0.85, 0.5, SLIDE), np.full(AFTER, 0.5)]
STEADY = np.full(len(RANK1), 0.85)
SITES = np.resize(["north", "south"], len(RANK1))


def stream(rank1, enrolled=1.0, labelled=False, seed=0):
    """Each matcher either puts the mate far ahead, or scores it like anyone else."""
    random, size = np.random.default_rng(seed), len(rank1)
    scores = random.standard_normal((len(NAMES), size, GALLERY), np.float32)
    mates, present = random.integers(GALLERY, size=size), random.random(size) < enrolled
    for rows, share in zip(scores, (rank1, 0.9, 0.9, 0.9), strict=True):
        rows[np.arange(size), mates] += 8 * (present & (random.random(size) < share))
    columns = dict(zip(NAMES, scores, strict=True))
    truth = mates.tolist() if labelled else None
    batch = make_batch(range(size), columns, gallery=range(GALLERY), truth=truth)
    return batch.append_column("site", pa.array(SITES[:size]))


def scored(batch, **settings):
    scorer = Scorer(**settings)
    scorer.score(batch)
    return scorer


def story(scorer):
    return [(alert.rule, alert.state, alert.matcher, alert.segment) for alert in scorer.alerts]


@pytest.mark.parametrize("options", [{}, {"labelled": True}, {"enrolled": 0.3}], ids=str)
def test_a_slow_slide_is_noticed_and_the_matcher_stays_in_the_fusion(options):
    scorer = scored(stream(RANK1, **options))

    assert story(scorer) == [("matcher_decay", "firing", "a", None)]
    alert = scorer.alerts[0]
    assert 0.55 < RANK1[alert.sequence] < 0.85
    assert HEALTHY < alert.figures["onset"] < alert.sequence
    assert alert.figures["share"] == pytest.approx(RANK1[alert.sequence], abs=0.12)
    assert alert.figures["usual"] == pytest.approx(0.85, abs=0.08)
    assert not scorer.summary()["matchers"]["a"]["quarantined"]


def test_accept_closes_the_alert_and_makes_the_new_level_the_reference():
    batch = stream(RANK1)
    scorer = scored(batch[: HEALTHY + SLIDE])

    scorer.accept("a")
    scorer.score(batch[HEALTHY + SLIDE :])

    assert story(scorer) == [("matcher_decay", state, "a", None) for state in ("firing", "resolved")]
    summary = scorer.summary()
    assert summary["open_alerts"] == []
    assert summary["rules"]["matcher_decay"]["matchers"]["a"]["usual"] == pytest.approx(0.5, abs=0.05)


def test_the_alert_resolves_when_the_matcher_recovers():
    scorer = scored(stream(np.r_[RANK1[: HEALTHY + SLIDE], STEADY[:AFTER]]))

    assert story(scorer) == [("matcher_decay", state, "a", None) for state in ("firing", "resolved")]
    assert scorer.alerts[1].sequence > HEALTHY + SLIDE


def test_a_slide_at_one_site_is_named_with_its_site():
    scorer = scored(stream(np.where(SITES == "south", RANK1, STEADY)), by="site")

    assert story(scorer) == [("matcher_decay", "firing", "a", "south")]


def test_a_matcher_that_was_always_weak_has_not_decayed():
    assert story(scored(stream(np.full(len(RANK1), 0.5)))) == []


def test_a_crowd_of_strangers_is_no_decay():
    scorer = scored(stream(STEADY, enrolled=np.resize(np.repeat([1, 0.05], 1500), len(STEADY))))

    assert [alert for alert in scorer.alerts if alert.matcher] == []


def test_the_alert_is_the_same_for_any_batches_and_across_a_restart(tmp_path):
    batch = stream(np.where(SITES == "south", RANK1, STEADY))
    alerts = scored(batch, by="site").alerts
    restart = alerts[0].sequence - 50

    for part, size in ((batch[:restart], 333), (batch[restart:], 97)):
        with closing(Store(tmp_path, configured(NAMES, by="site"), NAMES)) as store:
            list(Partition(store).process(cut(part, size)))

    assert read_output(tmp_path)["alerts"] == to_rounding(list(map(asdict, alerts)))

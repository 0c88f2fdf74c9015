"""With `by`, a fault is named and quarantined where it is, and a fault everywhere is one alert."""

from contextlib import closing
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import MATCHERS, Simulation
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.engines import configured, cut
from tests.support.streams import read_output, to_rounding

NAMES = tuple(matcher.name for matcher in MATCHERS)
PROBES, ONSET, REPAIR = 1500, 600, 1000
SEQUENCE = np.arange(PROBES)
SITES = np.resize(["north", "south", "east", "west", "port"], PROBES)
SPELL = (SEQUENCE >= ONSET) & (SEQUENCE < REPAIR)


@pytest.fixture(scope="module")
def healthy():
    return Simulation(gallery=100, labelled=False).batch(0, PROBES)


def shuffled(healthy, where, sites=SITES):
    both = pa.concat_batches([healthy, Fault("shuffled", "iris")(healthy)])
    return both.take(SEQUENCE + PROBES * where).append_column("site", pa.array(sites))


def scored(batch, **settings):
    scorer = Scorer(by="site", **settings)
    return scorer, scorer.score(batch)


def story(scorer):
    return [(alert.rule, alert.state, alert.matcher, alert.segment) for alert in scorer.alerts]


def quarantined(results, matcher="iris"):
    return np.array(results["matchers"].field(matcher).field("quarantined").to_pylist())


def between(firing, resolved):
    return (firing.sequence < SEQUENCE) & (resolved.sequence >= SEQUENCE)


def test_a_fault_at_one_site_is_named_and_quarantined_only_there(healthy):
    east = SITES == "east"

    scorer, results = scored(shuffled(healthy, SPELL & east))

    assert story(scorer) == [("matcher_failure", state, "iris", "east") for state in ("firing", "resolved")]
    assert 0 < (SPELL & east)[: scorer.alerts[0].sequence + 1].sum() <= 40
    assert (quarantined(results) == east & between(*scorer.alerts)).all()
    assert not any(quarantined(results, name).any() for name in NAMES if name != "iris")


def test_the_summary_shows_which_site_has_the_fault(healthy):
    scorer, _ = scored(shuffled(healthy, SPELL & (SITES == "east"))[:REPAIR])

    summary = scorer.summary()

    assert not summary["matchers"]["iris"]["quarantined"]
    assert {
        site: (own["matchers"]["iris"]["quarantined"], len(own["open_alerts"]))
        for site, own in summary["segments"].items()
    } == {**dict.fromkeys(SITES, (False, 0)), "east": (True, 1)}


def test_a_fault_everywhere_is_one_alert(healthy):
    scorer, results = scored(shuffled(healthy, SPELL))

    assert story(scorer) == [("matcher_failure", state, "iris", None) for state in ("firing", "resolved")]
    assert ONSET <= scorer.alerts[0].sequence < ONSET + 25
    assert (quarantined(results) == between(*scorer.alerts)).all()


def test_a_new_site_is_held_to_what_the_whole_stream_has_shown(healthy):
    """Its matcher is broken from its first probe, so the site has no healthy record of its own."""
    new = (SITES == "east") & (SEQUENCE >= REPAIR)
    batch = shuffled(healthy, new, np.where(new, "new", SITES))

    scorer, _ = scored(batch)
    alone, _ = scored(batch.filter(new))

    assert story(scorer) == [("matcher_failure", "firing", "iris", "new")]
    assert new[: scorer.alerts[0].sequence].sum() < alone.alerts[0].sequence


def test_the_1001st_segment_counts_only_in_the_whole(healthy):
    sites = [f"site-{min(number, 1000)}" for number in SEQUENCE]

    scorer, _ = scored(shuffled(healthy, SEQUENCE >= 1200, sites))

    summary = scorer.summary()
    assert summary["probes"] == PROBES
    assert {site: own["probes"] for site, own in summary["segments"].items()} == dict.fromkeys(
        sites[:1000], 1
    )
    assert story(scorer) == [("matcher_failure", "firing", "iris", None)]


@pytest.mark.parametrize("size", [7, 64, PROBES])
def test_alerts_and_corrections_are_the_same_for_any_batches_and_across_restarts(healthy, tmp_path, size):
    batch = shuffled(healthy, SPELL & np.isin(SITES, ["east", "port"]))
    # With `max`, a shuffled matcher spoils many answers.
    settings = {"fusion": "max", "normalizer": "zscore"}
    scorer, results = scored(batch, **settings)
    named = scorer.alerts[0].sequence

    for part in np.split(SEQUENCE, [300, named - 5, named + 1, REPAIR + 20]):
        with closing(Store(tmp_path, configured(NAMES, by="site", **settings), NAMES)) as store:
            list(Partition(store).process(cut(batch.take(part), size)))

    output = read_output(tmp_path)
    assert {own.alert.segment for own in scorer.corrections} == {"east", "port"}
    assert all(SITES[own.sequence] == own.alert.segment for own in scorer.corrections)
    assert output["alerts"] == to_rounding(list(map(asdict, scorer.alerts)))
    assert output["corrections"] == to_rounding(list(map(asdict, scorer.corrections)))
    assert [row["candidates"] for row in output["results"]] == results["candidates"].to_pylist()

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer
from streamfuse.analysis.faults import FAULTS, Fault
from streamfuse.analysis.simulate import MATCHERS, Simulation
from streamfuse.batch.views import dense_rows
from tests.support.detection import matrix_batch


def test_a_probe_is_the_same_in_any_batch():
    simulation = Simulation(gallery=40, shortlist=5, correlation=0.5, hubs=0.1, unenrolled=0.3, repeats=3)
    assert pa.concat_batches(simulation.batches(20, 7)).equals(simulation.batch(0, 20))


@pytest.mark.parametrize("gallery", [30, 1000])
def test_matchers_are_about_as_accurate_as_asked(gallery):
    scorer = Scorer()
    scorer.score(Simulation(gallery=gallery).batch(0, 800))
    for matcher in MATCHERS:
        assert scorer.summary()["matchers"][matcher.name]["rank1"] == pytest.approx(matcher.rank1, abs=0.05)


def test_non_mates_are_as_correlated_as_asked():
    batch = Simulation(correlation=0.6, unenrolled=1).batch(0, 50)
    pair = [dense_rows(batch[name]).ravel() for name in ("face", "voice")]
    assert np.corrcoef(pair)[0, 1] == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("shortlist", [None, 10])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_ruins_its_matcher_and_touches_nothing_else(kind, shortlist):
    batch, scorer = Simulation(shortlist=shortlist).batch(0, 100), Scorer(similarity="iris")
    broken = Fault(kind, "iris")(batch)
    assert broken.schema.equals(batch.schema, check_metadata=True)
    assert broken.drop_columns(["iris"]).equals(batch.drop_columns(["iris"]))
    scorer.score(broken)
    assert scorer.summary()["matchers"]["iris"]["rank1"] < 0.05


def test_a_fault_respects_distances_and_missing_scores():
    batch = matrix_batch(list("abcd"), {"m": np.array([[0.1, 5, -1, 6]])})
    reversed_row = dense_rows(Fault("reversed", "m", missing=-1)(batch)["m"])
    np.testing.assert_equal(reversed_row, [[-0.1, -5, np.nan, -6]])
    dead_row = dense_rows(Fault("dead", "m", distance=True, missing=-1)(batch)["m"])
    np.testing.assert_equal(np.sort(dead_row), [[5, 6, 6, np.nan]])

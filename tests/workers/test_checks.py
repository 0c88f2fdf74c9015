import pytest

from streamfuse import InputError, make_batch
from streamfuse_ray import RayScorer


def test_the_input_checks_hold_on_ray(cluster):
    def probe(number, face, iris):
        return make_batch([number], {"face": [face], "iris": [iris]})

    positions = [probe(n, {f"doc{n}": 0.9, "doc": 0.1}, {n: 0.1, 99: 0.5}) for n in range(5)]
    with RayScorer(workers=2, matchers={"iris": {"direction": "distance"}}) as scorer:
        with pytest.raises(InputError, match="no candidate in common"):
            list(scorer.score_all(positions))
        with pytest.raises(InputError, match="'007' of 'face' and '7' of 'iris'"):
            scorer.score(probe(5, {"007": 0.9}, {"7": 0.1}))
        results = scorer.score(probe(6, {"ann": 0.9, "bo": 0.5}, {"ann": 0.2, "bo": -1, "cy": 0.47}))
    assert (results["sequence"][0].as_py(), results["candidates"][0][0].as_py()) == (4, "ann")

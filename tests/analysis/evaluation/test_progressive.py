"""A fuser that learns from the stream is judged as a stream would run it."""

import numpy as np

from streamfuse import Scorer, evaluate

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 40, 400)
RUNS = {
    name: RNG.normal(size=(400, 40)) + gap * np.eye(40)[TRUTH]
    for name, gap in [("face", 2.5), ("iris", 1.5), ("voice", 0.3)]
}


def test_the_figures_are_those_of_a_stream_that_answers_before_it_learns():
    found = evaluate(RUNS, TRUTH, fusion="adaptive")
    answers = Scorer(fusion="adaptive", top=5, quarantine=False).score(RUNS, TRUTH)["candidates"].to_pylist()
    hits = np.array(answers) == TRUTH.astype(str)[:, None]
    fused = found.figures["fused"]
    assert fused["cmc"][:5] == list(hits.cumsum(axis=1).mean(axis=0))
    assert (fused["trained_on"], fused["eer_threshold"]) == ("earlier probes", None)
    assert "judged progressively" in repr(found)

"""`adaptive` learns what the quality of a capture is worth."""

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from tests.support.engines import cut

SIZE, NAMES = 2500, ("a", "b", "c")


@pytest.fixture(scope="module")
def stream():
    """Mates lead by more the better the capture, and the poorest captures give wild scores."""
    random = np.random.default_rng(0)
    mates, quality = random.integers(100, size=SIZE), random.random((3, SIZE))
    noise = np.where(
        quality[..., None] < 0.4, random.standard_t(3, (3, SIZE, 100)), random.normal(size=(3, SIZE, 100))
    )
    scores = dict(zip(NAMES, noise + 4.5 * quality[..., None] * np.eye(100)[mates], strict=True))
    return scores, quality, mates.astype(str)


def rated(scores, quality):
    context = {f"{name}_quality": own for name, own in zip(NAMES, quality, strict=False)}
    return make_batch(range(SIZE), scores, context=context)


def errors(stream, quality):
    scores, _, mates = stream
    return (
        np.array([row[0] for row in Scorer().score(rated(scores, quality))["candidates"].to_pylist()])
        != mates
    ).sum()


def test_quality_on_any_scale_saves_errors_and_a_meaningless_one_costs_little(stream):
    quality, without = stream[1], errors(stream, [])

    assert errors(stream, quality) < 0.7 * without
    assert errors(stream, 5 - np.floor(quality * 5)) < 0.7 * without  # grades, with 1 for the best
    assert errors(stream, quality[:, ::-1]) < 1.05 * without
    assert errors(stream, [["good"] * SIZE] * 3) == without


def test_it_gives_one_answer_for_any_batches_and_is_kept_in_a_model(stream):
    batch, scorer = rated(*stream[:2])[:600], Scorer()
    whole = scorer.score(batch[:500])

    assert pa.concat_batches(list(Scorer().score_all(cut(batch[:500], 77)))).equals(whole)
    frozen = Scorer(model=scorer.model()).score(batch[500:501])
    assert frozen["scores"].equals(scorer.score(batch[500:501])["scores"])

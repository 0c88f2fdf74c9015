"""A false promise to be monotonic is refused, by the kit and in a stream, instead of changing lists."""

from zlib import crc32

import numpy as np
import pytest

from streamfuse import PluginError, Scorer, make_batch
from streamfuse.plugin import Fuser, Normalizer
from streamfuse.testing import check_fuser, check_normalizer

GALLERY = [f"person{number}" for number in range(300)]


class Z(Normalizer):
    name = "z"
    monotonic = True

    @property
    def depth(self):
        return 1

    def normalize(self, scores, rows):
        return (scores - rows.mean) / np.where(rows.std > 0, rows.std, 1)


class Offset(Z):
    name = "offset"

    def normalize(self, scores, rows):
        return super().normalize(scores, rows) + 9.0 * (rows.ids == "person123")


class Zeroed(Z):
    name = "zeroed"

    def normalize(self, scores, rows):
        z = super().normalize(scores, rows)
        return np.where(z > 5, 0, z)


class Band(Z):
    """It is false only on scores that no made-up row has."""

    name = "band"

    def normalize(self, scores, rows):
        return np.where((scores > 5000) & (scores < 6000), 0, scores)


class Capped(Fuser):
    name = "capped"
    monotonic = True

    def fuse(self, ballot):
        return np.where(ballot.scores > 15, 0, ballot.scores).sum(axis=0)


@pytest.fixture(scope="module")
def batch():
    scores = np.random.default_rng(0).normal(4000, 10, (2, 20, len(GALLERY)))
    scores[0, 13, 7] = 5500
    return make_batch(range(20), dict(zip("xy", scores, strict=True)), gallery=GALLERY)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"normalizer": Offset()}, "offset"),
        ({"normalizer": Zeroed()}, "zeroed"),
        ({"fusion": Capped()}, "capped"),
    ],
)
def test_a_stream_refuses_it_from_the_first_probe_on(batch, settings, name):
    scorer = Scorer(**{"fusion": "sum", **settings})
    for part in (batch[:1], batch[1:2], batch):
        with pytest.raises(
            PluginError, match=f"'{name}' .* says that it is monotonic, but .*Set monotonic = False"
        ):
            scorer.score(part)


def test_a_stream_refuses_the_very_probe_that_shows_it(batch):
    scorer = Scorer(Band(), "sum")
    scorer.score(batch[:13])
    scorer.score(batch[14:])
    for part in (batch[13:14], batch):
        with pytest.raises(PluginError, match=r"'band' .* a score of 5500 got 0,"):
            scorer.score(part)


def test_a_true_promise_and_no_promise_are_accepted(batch):
    class Honest(Offset):
        monotonic = False

    class Picky(Z):
        def normalize(self, scores, rows):
            if (rows.min < 100).any():
                raise ValueError("not this matcher's scores")
            return super().normalize(scores, rows)

    assert Scorer(Picky(), "sum").score(batch).equals(Scorer(Z(), "sum").score(batch))
    assert Scorer(Honest(), "sum").score(batch)["candidates"][0][0].as_py() == "person123"
    check_normalizer(Z, batch=batch)
    check_normalizer(Honest, batch=batch)


@pytest.mark.parametrize(("false", "own"), [(Offset, False), (Offset, True), (Zeroed, False), (Band, True)])
def test_the_kit_refuses_it(batch, false, own):
    with pytest.raises(AssertionError, match="fails the check 'monotonic'"):
        check_normalizer(false, batch=batch if own else None)


def test_the_kit_refuses_a_fuser_that_is_false_on_high_scores():
    with pytest.raises(AssertionError, match="fails the check 'monotonic'"):
        check_fuser(Capped)


def test_on_bssr1_both_false_z_scores_are_refused_and_the_true_one_is_not(bssr1):
    class EachItsOwn(Z):
        def normalize(self, scores, rows):
            offsets = np.vectorize(lambda own: crc32(str(own).encode()) / 2**32, otypes=[float])(rows.ids)
            return super().normalize(scores, rows) + offsets

    batch = bssr1.batch()[:20]
    assert len(Scorer(Z(), "sum").score(batch)) == 20
    for false in (EachItsOwn(), Zeroed()):
        with pytest.raises(PluginError, match="says that it is monotonic"):
            Scorer(false, "sum").score(batch[:1])
        with pytest.raises(AssertionError, match="fails the check 'monotonic'"):
            check_normalizer(false, batch=batch)

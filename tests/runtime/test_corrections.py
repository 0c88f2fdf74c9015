"""Answers that a matcher spoiled before it was named are corrected, and the stored ones stay as given."""

from contextlib import closing
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.engines import configured, cut
from tests.support.scripted import NAMES, SETTINGS, Plugin
from tests.support.streams import read_output


@pytest.fixture(scope="module")
def batch():
    scores = np.random.default_rng(0).normal(size=(3, 100, 30))
    scores[:, :, 0] += 1.5
    sites = pa.array(["north", "south"] * 50)
    return make_batch(range(100), dict(zip(NAMES, scores, strict=True))).append_column("site", sites)


@pytest.fixture(scope="module")
def scored(batch):
    scorer = Scorer(**SETTINGS, plugins=[Plugin()])
    return scorer, scorer.score(batch).to_pylist()


def test_a_quarantine_in_one_segment_leaves_the_others_alone(scored):
    out = [row["sequence"] for row in scored[1] if "b" not in row["counted"]]
    assert out == [*range(60, 80, 2), *range(80, 100)]


def test_corrections_are_the_answers_of_a_stream_without_the_matcher_and_come_once(batch, scored):
    scorer, given = scored
    without = Scorer(**SETTINGS).score(batch.drop_columns(["b"])).to_pylist()
    spans = [("north", range(20, 60, 2)), (None, range(41, 80, 2))]

    def answer(row):
        return row["candidates"][0], row["match"]

    expected = [
        (str(n), answer(given[n]), answer(without[n]), segment)
        for segment, span in spans
        for n in span
        if answer(given[n]) != answer(without[n])
    ]

    assert len(expected) > 20
    assert [
        (own.probe_id, (own.was, own.was_match), (own.now, own.now_match), own.alert.segment)
        for own in scorer.corrections
    ] == expected


@pytest.mark.parametrize("size", [1, 9, 100])
def test_they_are_stored_the_same_for_any_batches_and_across_restarts(batch, scored, tmp_path, size):
    scorer, given = scored
    for start, stop in [(0, 30), (30, 70), (70, 100)]:
        with closing(Store(tmp_path, configured(NAMES, [Plugin()], **SETTINGS), NAMES)) as store:
            list(Partition(store, LocalEngine(3), commit_seconds=0.02).process(cut(batch[start:stop], size)))
            stored = store.corrections(after=5)

    output = read_output(tmp_path)
    assert output["corrections"] == list(map(asdict, scorer.corrections))
    assert [each.correction for each in stored] == scorer.corrections[5:]
    assert output["results"] == given


def test_retention_deletes_them_with_their_results(batch, tmp_path):
    with closing(
        Store(tmp_path, configured(NAMES, [Plugin()], **SETTINGS), NAMES, retention_seconds=0)
    ) as store:
        list(Partition(store).process([batch]))
        store.flush()
        assert read_output(tmp_path)["corrections"]

    assert read_output(tmp_path)["corrections"] == []

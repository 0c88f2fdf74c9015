import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st

from streamfuse import Scorer, make_batch
from streamfuse.runtime.join import Join, Submission

MATCHERS = ("a", "b", "c")


def part(batch):
    mask = sum(1 << number for number, name in enumerate(MATCHERS) if name in batch.schema.names)
    return Submission(batch, batch["probe_id"].to_pylist(), [mask] * len(batch))


def add(join, ids, *names, now=0.0, score=1.0, **options):
    batch = make_batch(ids, dict.fromkeys(names, [{"x": score}] * len(ids)), **options)
    return join.add(part(batch), range(len(ids)), now)


def test_a_probe_leaves_when_its_last_matcher_answers():
    join = Join(MATCHERS, 5)
    assert add(join, ["p", "q"], "a", "c") == ([], [])
    (joined,), _ = add(join, ["q", "r"], "b")
    assert joined.ids == ["q"]
    assert joined.batch.schema.names[-3:] == ["a", "b", "c"]


def test_the_deadline_runs_from_the_first_part():
    join = Join(MATCHERS, 5)
    add(join, ["p"], "a", now=10)
    add(join, ["q", "p"], "b", now=14)
    assert (join.next_due, join.expire(14.9)) == (15, [])
    (joined,) = join.expire(15)
    assert (joined.ids, joined.batch.schema.names[-2:], join.next_due) == (["p"], ["a", "b"], 19)


def test_a_matchers_first_scores_stand():
    join = Join(MATCHERS, 5)
    add(join, ["p"], "a", score=1.0)
    assert add(join, ["p", "p"], "a", score=2.0) == ([], [0, 1])
    (joined,), repeats = add(join, ["p", "p"], *MATCHERS, score=3.0)
    assert [joined.batch[name][0][0]["score"].as_py() for name in MATCHERS] == [1.0, 3.0, 3.0]
    assert repeats == [1]


def test_the_first_label_stands_and_is_never_contradicted():
    join, ids = Join(MATCHERS, 5), ["p", "q", "r"]
    add(join, ids, "a", truth=["ann", None, None], enrolled=[None, False, None])
    (joined,), _ = add(join, ids, "b", "c", truth=[None, "bo", "cy"], enrolled=[False, True, True])
    assert joined.batch.select(["truth", "enrolled"]).to_pydict() == {
        "truth": ["ann", None, "cy"],
        "enrolled": [None, False, True],
    }


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (["north", None], ["south", "east"], ["north", "east"]),
        ([None, None], [1.5, None], [1.5, None]),
        ([[1], None], [[2], [3]], [[1], [3]]),
        (["north", None], [None, None], ["north", None]),
    ],
)
def test_a_passed_through_value_comes_from_the_first_part_that_has_one(first, second, kept):
    join = Join(MATCHERS, 5)
    for names, values in (("a", first), ("bc", second)):
        batch = make_batch(["p", "q"], dict.fromkeys(names, [{"x": 1.0}] * 2))
        complete, _ = join.add(part(batch.append_column("gate", pa.array(values))), range(2), 0)
    assert complete[0].batch["gate"].to_pylist() == kept


@budget(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_parts_in_any_order_with_their_own_galleries_score_as_the_whole_batch(chance):
    ids, people = [f"p{number}" for number in range(12)], [f"g{number}" for number in range(30)]
    scores = dict(zip(MATCHERS, np.random.default_rng(0).normal(size=(3, 12, 30)), strict=True))
    parts = []
    for name in MATCHERS:
        order = chance.sample(range(12), 12)
        for rows in np.split(order, sorted(chance.sample(range(1, 12), 2))):
            columns = chance.sample(range(30), 30)
            own = {name: scores[name][rows][:, columns]}
            parts.append(
                make_batch([ids[row] for row in rows], own, gallery=[people[entry] for entry in columns])
            )
    chance.shuffle(parts)
    join = Join(MATCHERS, 5)
    joined = [each.batch for batch in parts for each in join.add(part(batch), range(len(batch)), 0)[0]]

    def answers(batches):
        table = pa.Table.from_batches(list(Scorer().score_all(batches))).sort_by("probe_id")
        return table["probe_id"], table["candidates"], np.round(table["scores"].to_pylist(), 9).tolist()

    assert answers(joined) == answers([make_batch(ids, scores, gallery=people)])
    assert join.next_due is None

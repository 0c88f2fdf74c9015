import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st

from streamfuse import Scorer, make_batch
from streamfuse.batch.schema import matcher_names
from streamfuse.runtime.join.buffer import Join
from streamfuse.runtime.join.submission import Submission, galleries


def open_join(active="abc", shadow="", shadow_wait=0.0):
    join = Join(5, shadow_wait)
    join.expect(active, shadow, 0)
    return join


def submission(batch):
    return Submission.of(batch, galleries(batch.schema, matcher_names(batch.schema)))


def scores(ids, names):
    return submission(make_batch(ids, dict.fromkeys(names, [{"x": 1.0}] * len(ids))))


def add(join, ids, names, now=0.0):
    return left(join.add(scores(ids, names), range(len(ids)), now))


def left(groups):
    """The matchers that each probe leaves with. Ids and names are single letters."""
    return {
        probe_id: "".join(matcher_names(joined.batch().schema)) if joined.supply else None
        for joined in groups
        for probe_id in joined.ids
    }


def test_a_probe_leaves_when_its_last_matcher_answers():
    join = open_join()
    assert add(join, "pq", "ac") == {}
    assert add(join, "qr", "b") == {"q": "abc"}


def test_the_deadline_runs_from_the_first_scores():
    join = open_join()
    add(join, "p", "a", now=10)
    add(join, "qp", "b", now=14)
    assert (join.next_due, join.expire(14.9)) == (15, [])
    assert (left(join.expire(15)), join.next_due) == ({"p": "ab"}, 19)


def test_no_probe_waits_for_a_shadow_but_its_early_scores_go_along():
    join = open_join("ab", "s")
    add(join, "p", "s")
    assert add(join, "pq", "ab") == {"p": "abs", "q": "ab"}


def test_a_shadow_that_runs_ahead_does_not_start_the_deadline():
    join = open_join("ab", "s")
    add(join, "pq", "s", now=0)
    add(join, "p", "a", now=4)
    assert left(join.expire(8)) == {"q": None}
    assert add(join, "p", "b", now=8) == {"p": "abs"}


def test_a_shadow_can_be_given_a_little_time_within_the_deadline():
    join = open_join("ab", "s", shadow_wait=1)
    add(join, "r", "a", now=0)
    assert add(join, "pq", "ab", now=1) == {}
    assert add(join, "p", "s", now=1.5) == {"p": "abs"}
    assert (join.next_due, left(join.expire(2))) == (2, {"q": "ab"})
    add(join, "r", "b", now=4.5)
    assert (left(join.expire(5)), join.next_due) == ({"r": "ab"}, None)


def test_held_probes_follow_a_change_of_matchers():
    join = open_join("abc", "s")
    add(join, "p", "ab")
    add(join, "q", "ac")
    assert left(join.expect("ab", "s", 1)) == {"p": "ab"}
    assert join.expect("abs", "", 2) == []
    assert add(join, "q", "b", now=3) == {}
    assert add(join, "q", "s", now=3) == {"q": "abs"}


def test_withdrawn_scores_are_forgotten_unless_they_were_sent_twice():
    join, first = open_join("ab"), scores("pqr", "a")
    join.add(first, range(3), 0)
    add(join, "p", "a")
    join.withdraw(first)
    assert "r" not in join
    assert add(join, "pq", "b") == {"p": "ab"}


@budget(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_parts_in_any_order_with_their_own_galleries_score_as_the_whole_batch(chance):
    ids, people = [f"p{number}" for number in range(12)], [f"g{number}" for number in range(30)]
    scores = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 12, 30)), strict=True))
    parts = []
    for name in "abc":
        order = chance.sample(range(12), 12)
        for rows in np.split(order, sorted(chance.sample(range(1, 12), 2))):
            columns = chance.sample(range(30), 30)
            own = {name: scores[name][rows][:, columns]}
            parts.append(
                make_batch([ids[row] for row in rows], own, gallery=[people[entry] for entry in columns])
            )
    chance.shuffle(parts)
    join = open_join()
    joined = [each.batch() for part in parts for each in join.add(submission(part), range(len(part)), 0)]

    def answers(batches):
        table = pa.Table.from_batches(list(Scorer().score_all(batches))).sort_by("probe_id")
        return table["probe_id"], table["candidates"], np.round(table["scores"].to_pylist(), 9).tolist()

    assert answers(joined) == answers([make_batch(ids, scores, gallery=people)])
    assert join.next_due is None

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfuse.analysis.metrics.ranks import rank_mates

DEPTH = 6
cells = st.tuples(st.sampled_from([0.0, 1.0, 2.0, np.nan]), st.booleans())
rows = st.lists(st.lists(cells, min_size=5, max_size=5), min_size=1, max_size=3)


def by_hand(mates):
    """The hits, counts, summed precision, gain and reciprocal rank of one list in one order."""
    found = np.cumsum([*mates, *[0] * (DEPTH - len(mates))])
    places = [place + 1 for place, mate in enumerate(mates) if mate]
    precisions, gain = (
        sum(found[rank - 1] / rank for rank in places),
        sum(1 / np.log2(rank + 1) for rank in places),
    )
    return [*(found > 0), *found, precisions, gain, 1 / min(places, default=np.inf)]


def every_order(row):
    listed = [cell for cell in row if not np.isnan(cell[0])]
    orders = (sorted(order, key=lambda cell: -cell[0]) for order in permutations(listed))
    return np.array([by_hand([mate for _, mate in order]) for order in orders], float)


def ranked(rows, ties):
    table = np.array(rows)
    found = rank_mates(table[..., 0], table[..., 1] == 1, np.tile(np.arange(5), (len(rows), 1)), ties, DEPTH)
    return np.column_stack([found.hit, found.found, found.precisions, found.gain[:, -1], found.reciprocal])


@given(rows)
def test_by_default_no_order_of_equal_scores_is_worse(rows):
    assert ranked(rows, "worst") == pytest.approx(np.array([every_order(row).min(axis=0) for row in rows]))


@given(rows)
def test_split_ties_give_the_average_over_every_order(rows):
    assert ranked(rows, "split") == pytest.approx(np.array([every_order(row).mean(axis=0) for row in rows]))


def test_trec_order_puts_the_later_id_first():
    row = [(1.0, True), (1.0, False), (1.0, False), (1.0, True), (2.0, False)]
    assert ranked([row], "trec")[0] == pytest.approx(np.array(by_hand([0, 1, 0, 0, 1]), float))

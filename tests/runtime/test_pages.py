"""The rows that a commit writes turn the stored state into the new one, whatever has changed."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.monitor.state import encode_state
from streamfuse.runtime.store.pages import changed_pages, from_pages


@st.composite
def arrays(draw):
    shape = draw(st.sampled_from([(), (0, 2), (3,), (500,), (501, 2)]))
    array = np.zeros(
        shape, draw(st.sampled_from([bool, np.float16, np.float64])), draw(st.sampled_from("CF"))
    )
    for place in draw(st.lists(st.sampled_from([0, 499, 500, -1]), max_size=2)) if array.size else ():
        array.flat[place % array.size] = draw(st.sampled_from([1, np.nan, -0.0]))
    return array


VALUES = st.sampled_from([None, 0, 0.0, False, "a", [1], [1.0]]) | arrays()
KEYS = st.sampled_from(["a", "a/b"])
STATES = st.dictionaries(KEYS, VALUES | st.dictionaries(KEYS, VALUES), min_size=1)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(STATES, min_size=2, max_size=6))
def test_the_rows_follow_any_series_of_states(states):
    rows = {}
    for old, new in zip([None, *states], states, strict=False):
        changes = changed_pages(old, new)
        assert all(rows.get(key) != content for key, content in changes.items())
        rows = {key: content for key, content in (rows | changes).items() if content is not None}
        assert encode_state(from_pages((*key, rows[key]) for key in sorted(rows))) == encode_state(new)

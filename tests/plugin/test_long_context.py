import numpy as np

from streamfuse import Scorer, make_batch
from streamfuse.plugin import Normalizer


def test_long_integers_reach_a_plugin_as_text_and_stay_apart():
    seen = set()

    class Looking(Normalizer):
        name = "looking"
        context_columns = ("device",)

        def normalize(self, scores, rows):
            seen.update(rows.context["device"].ravel().tolist())
            return scores

    devices = [10**17 + 1, 10**17 + 2, 7]
    Scorer(Looking()).score(make_batch("pqr", {"face": np.eye(3)}, context={"device": devices}))
    assert seen == {"100000000000000001", "100000000000000002", 7.0}

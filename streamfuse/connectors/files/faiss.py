"""The answers of a FAISS index, as a matcher's column."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from streamfuse.batch.build import SHORTLIST, Id, name_positions
from streamfuse.batch.ids import id_array
from streamfuse.batch.schema import DIRECTION_KEY, POSITIONS_KEY
from streamfuse.errors import InputError


def faiss_shortlists(
    distances: ArrayLike, ids: ArrayLike, gallery: "Iterable[Id] | pa.Array | None" = None
) -> pa.Array:
    """The two arrays of `index.search(queries, k)`, as shortlists for `make_batch`. Padding is dropped.

    `gallery[i]` names the index's entry i; pass an Arrow array to convert a large one only once. Scores
    stay as they are. FAISS puts the best first, so rows that rise are marked as distances.

    >>> faiss_shortlists([[0.5, 3.4e38]], [[1, -1]], gallery=["ann", "bo"]).to_pylist()
    [[{'id': 'bo', 'score': 0.5}]]
    """
    scores, entries = np.asarray(distances), np.asarray(ids)
    numeric = scores.dtype.kind in "fiu" and entries.dtype.kind in "iu"
    if not numeric or scores.ndim != 2 or scores.shape != entries.shape:
        raise InputError(
            "Expected distances and then integer ids, both probes x k, not "
            f"{scores.dtype} of shape {scores.shape} and {entries.dtype} of shape {entries.shape}."
        )
    found = entries != -1
    id_field, score_field = SHORTLIST.value_type
    if gallery is None:
        names = pa.array(entries[found]).cast(pa.string())
        id_field = id_field.with_metadata({POSITIONS_KEY: b"true"})
    else:
        names = name_positions(
            entries[found], gallery if isinstance(gallery, pa.Array) else id_array(gallery)
        )
    neighbours = found[:, 1:] & found[:, :-1]
    before, after = scores[:, :-1][neighbours], scores[:, 1:][neighbours]
    if (after > before).any() and not (after < before).any():
        score_field = score_field.with_metadata({DIRECTION_KEY: b"distance"})
    pairs = pa.StructArray.from_arrays(
        [names, pa.array(scores[found].astype(np.float64))], fields=[id_field, score_field]
    )
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(found.sum(axis=1))).astype(np.int32), pairs)

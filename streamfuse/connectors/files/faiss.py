"""The answers of a FAISS index, as a matcher's column."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from streamfuse.batch.build import SHORTLIST, Id
from streamfuse.errors import InputError


def faiss_shortlists(
    distances: ArrayLike, ids: ArrayLike, gallery: "Iterable[Id] | pa.Array | None" = None
) -> pa.Array:
    """The two arrays of `index.search(queries, k)`, as shortlists for `make_batch`. Padding is dropped.

    `gallery[i]` names the index's entry i; pass an Arrow array to convert a large one only once. Scores
    stay as they are, so declare an L2 or Hamming index to be a distance.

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
    names = pa.array(entries[found])
    if gallery is not None:
        known = gallery if isinstance(gallery, pa.Array) else pa.array(map(str, gallery), pa.string())
        outside = found & ((entries < 0) | (entries >= len(known)))
        if outside.any():
            raise InputError(
                f"The index returned entry {entries[outside][0]}, but the gallery has {len(known):,}."
            )
        names = known.take(names)
    pairs = pa.StructArray.from_arrays(
        [names.cast(pa.string()), pa.array(scores[found].astype(np.float64))],
        fields=list(SHORTLIST.value_type),
    )
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(found.sum(axis=1))).astype(np.int32), pairs)

"""Turns stored results and their new labels into what the monitor needs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.plugin import Labels
from streamfuse.scoring.kernels.ids import id_keys


def late_labels(results: pa.RecordBatch, truth: pa.Array, latest: int) -> Labels:
    """Each row of `results` has the label in force so far as its `truth`, and gets the new one beside it."""
    by_matcher = results["matchers"].flatten()

    def stacked(part: str) -> list[pa.Array]:
        return [pc.struct_field(matcher, part) for matcher in by_matcher]

    top_id = np.stack([id_keys(ids) for ids in stacked("top_candidate")], axis=1)
    winners = pc.list_element(pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True), 0)
    return Labels(
        matchers=tuple(field.name for field in results["matchers"].type),
        latest=latest,
        sequence=np.asarray(results["sequence"]),
        old_truth=id_keys(results["truth"]),
        truth=id_keys(truth),
        winner=id_keys(winners),
        top_id=top_id,
        top_wscore=np.stack(stacked("top_wscore"), axis=1),
        counted=(top_id != 0) & ~np.stack(stacked("quarantined"), axis=1),
    )

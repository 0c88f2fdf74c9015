"""`streamfuse.fuse`"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.schema import is_shortlist
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.source import Scores, open_runs
from streamfuse.errors import SettingsError
from streamfuse.runtime.arguments import read_arguments
from streamfuse.runtime.scorer import Scorer
from streamfuse.scoring.gallery_index import index_of
from streamfuse.scoring.settings import MAX_TOP


def fuse(
    runs: Runs, *, probe_ids: Iterable[Any] | None = None, gallery: Gallery = None, **settings: Any
) -> pa.Table:
    """A table of `probe_id`, `candidate_id`, `rank` and `score`, with each probe's best candidate first.

    `runs` maps each matcher's name to its scores. The settings are those of `Scorer`, but without `top`
    every candidate is listed.

    >>> runs = {"text": {"q": {"a": 9, "b": 4, "c": 1}}, "vector": {"q": {"b": 0.1, "c": 0.5, "a": 0.9}}}
    >>> fuse(runs, distance="vector", normalizer="minmax", fusion="sum", top=2).to_pydict()
    {'probe_id': ['q', 'q'], 'candidate_id': ['b', 'a'], 'rank': [1, 2], 'score': [1.375, 1.0]}
    """
    for name in ("threshold", "fpir"):
        if settings.get(name) is not None:
            raise SettingsError(
                f"fuse only ranks, so {name} would change nothing. A Scorer decides on matches."
            )
    layer, model, registry = read_arguments(**settings)
    source = open_runs(runs, None, probe_ids, gallery)
    everyone = "top" not in layer
    top = min(_most_candidates(source), MAX_TOP) if everyone else None
    scorer = Scorer(top=top, config=layer, model=model, plugins=registry)
    parts = []
    for results in scorer.score_all(source.batches()):
        if everyone and pc.max(pc.list_value_length(results["candidates"])).as_py() == MAX_TOP:
            raise SettingsError(
                f"A probe has {MAX_TOP:,} candidates or more. Say how many to keep, as top=100."
            )
        parts.append(_long(results))
    return pa.Table.from_batches(parts)


def _most_candidates(source: Scores) -> int:
    """An upper bound, since lists overlap."""
    most = 1
    for batch in source.batches():
        lengths = (
            pc.list_value_length(own).fill_null(0).to_numpy()
            for own in batch.columns
            if is_shortlist(own.type)
        )
        most = max(most, index_of(batch.schema).size + int(np.max(sum(lengths))))
    return most


def _long(results: pa.RecordBatch) -> pa.RecordBatch:
    lengths = pc.list_value_length(results["candidates"]).fill_null(0).to_numpy()
    probe = np.repeat(np.arange(len(results)), lengths)
    return pa.record_batch(
        {
            "probe_id": results["probe_id"].take(probe),
            "candidate_id": results["candidates"].flatten(),
            "rank": np.arange(len(probe)) - np.searchsorted(probe, probe) + 1,
            "score": results["scores"].flatten(),
        }
    )

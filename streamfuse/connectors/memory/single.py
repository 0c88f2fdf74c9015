"""One probe, as a request handler holds it, as an input batch."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamfuse.batch.build import context_column, time_column
from streamfuse.batch.schema import PROBE_FIELDS
from streamfuse.connectors.memory import Gallery, to_batch
from streamfuse.errors import InputError


class Query(NamedTuple):
    """The arguments of `score_one`."""

    scores: Mapping[str, Any]
    truth: Any
    probe_id: Any
    gallery: Gallery
    time: Any
    context: Mapping[str, Any] | None


def single_batch(query: Query) -> pa.RecordBatch:
    scores, truth, probe_id, gallery, time, context = query
    if not (isinstance(scores, Mapping) and scores):
        raise InputError(f"Expected {{matcher: {{candidate: score}}}} for one probe. Got: {scores!r:.60}.")
    if not isinstance(context, Mapping | None):
        raise InputError(f"context takes {{column: value}}, not {context!r:.60}.")
    runs = {name: _run(name, own) for name, own in scores.items()}
    batch = to_batch(runs, None if truth is None else [truth], [probe_id], gallery)
    for name, value in (context or {}).items():
        if not isinstance(name, str) or name in scores or name in PROBE_FIELDS.names:
            raise InputError(f"A context column cannot be called {name!r}.")
        batch = batch.append_column(name, context_column(name, [value]))
    return batch if time is None else batch.append_column("time", time_column([time]))


def _run(name: str, scores: Any) -> Any:
    """One matcher's scores as those of a batch of one."""
    if scores is None or isinstance(scores, Mapping):
        return [scores]
    if isinstance(scores, tuple) and len(scores) == 2 and all(hasattr(own, "ndim") for own in scores):
        return tuple(map(np.atleast_2d, scores))
    if isinstance(scores, list | tuple) and not (scores and isinstance(scores[0], Real)):
        return [scores]
    row = np.asanyarray(scores)
    if row.ndim not in (1, 2) or row.size != row.shape[-1] or hasattr(scores, "iloc"):
        raise InputError(
            f"Matcher {name!r} takes {{candidate: score}}, (candidate, score) pairs, or an array with one "
            f"score for each entry of the gallery. Got: {scores!r:.60}."
        )
    return row.reshape(1, -1)

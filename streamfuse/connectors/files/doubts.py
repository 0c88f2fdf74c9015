"""Warns of input that can be read as asked, but is probably meant another way."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray
from streamfuse.batch import views
from streamfuse.batch.schema import PADDING_IDS, is_dense, is_shortlist
from streamfuse.connectors.files.chunks import FileChunk
from streamfuse.connectors.files.score_file import ScoreFile
from streamfuse.scoring.gallery_index import index_of
from streamfuse.scoring.settings import MatcherSettings, Settings

log = logging.getLogger(__name__)

DISTANCE = re.compile(r"distance|dissimilarit|(?<![a-z])dists?(?![a-z])", re.IGNORECASE)

# Among fewer scores than this, what looks like a pattern may be chance.
FEWEST_SCORES = 30


def warn_of_edges(matrices: Sequence[ScoreFile]) -> None:
    """With the same ids on both edges, no label and no other file can show a matrix to be turned."""
    square = [part.name for part in matrices if part.in_memory and all(map(_is_square, part.chunks(False)))]
    if square:
        log.warning(
            "%s: Both edges have the same ids, and the rows are taken for the probes. Say which edge has "
            "them with --probes rows or --probes columns.",
            square[0] if len(square) == 1 else f"{square[0]} and {len(square) - 1} more",
        )


def warn_of_settings(matchers: Sequence[str], batch: pa.RecordBatch | None, settings: Settings) -> None:
    for name in matchers:
        own = settings.matchers.get(name, MatcherSettings())
        if DISTANCE.search(name) and "direction" not in own.model_fields_set:
            log.warning("Higher scores of %r are taken as better. If lower ones are, add --distance.", name)
        if batch is None or settings.missing is not None or own.missing is not None:
            continue
        if (marker := _marker(batch[name])) is not None:
            log.warning(
                "%g is the only negative score of %r. If it marks a failed comparison, add --missing=%g.",
                *(marker, name, marker),
            )


def warn_of_claims(matchers: Sequence[str], batch: pa.RecordBatch | None) -> None:
    """For the commands that know only searches."""
    if batch is None or len(batch) < FEWEST_SCORES:
        return
    lists = [column for column in batch.select(matchers).columns if column.null_count < len(column)]
    if {pc.max(pc.list_value_length(column)).as_py() for column in lists} == {1}:
        log.warning(
            "Each probe has one candidate, so a per-probe normalizer such as the default gives them all one "
            "score: use raw or znorm. If they are verification claims, rank-1 and FNIR count every impostor "
            "as a miss: measure them with `streamfuse evaluate`."
        )


def _is_square(chunk: FileChunk) -> bool:
    gallery = index_of(chunk.schema).pool
    return len(chunk) == len(gallery.ids) > 1 and bool((gallery.find(chunk.ids()) >= 0).all())


def _marker(column: pa.Array) -> float | None:
    scores: AnyArray = np.empty(0)
    if is_dense(column.type):
        scores = views.dense_rows(column.drop_null())
    elif is_shortlist(column.type):
        lists = views.shortlists(column)
        scores = lists.scores[~np.asarray(pc.is_in(lists.ids, PADDING_IDS))]
    negative = scores[scores < 0]
    if not len(negative) or np.count_nonzero(scores >= 0) < FEWEST_SCORES:
        return None
    lowest = float(negative.min())
    return lowest if lowest == negative.max() and lowest.is_integer() else None

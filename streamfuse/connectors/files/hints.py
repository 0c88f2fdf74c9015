"""Warnings about input that is read as the manual says, but may be meant another way."""

import logging
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.connectors.files.chunks import FileChunk
from streamfuse.connectors.files.score_file import ScoreFile
from streamfuse.scoring.gallery_index import index_of

log = logging.getLogger(__name__)

# Among fewer probes than this, what looks like a pattern may be chance.
FEWEST_PROBES = 30


def warn_of_edges(matrices: Sequence[ScoreFile]) -> None:
    """With the same ids on both edges, no label and no other file can show a matrix to be turned."""
    square = [file.name for file in matrices if file.in_memory and all(map(_is_square, file.chunks(False)))]
    if square:
        log.warning(
            "%s: Both edges have the same ids, and the rows are taken for the probes. Say which edge has "
            "them with --probes rows or --probes columns.",
            square[0] if len(square) == 1 else f"{square[0]} and {len(square) - 1} more",
        )


def warn_of_claims(matchers: Sequence[str], batch: pa.RecordBatch) -> None:
    """For the commands that know only searches."""
    lists = [column for column in batch.select(matchers).columns if column.null_count < len(column)]
    lengths = {pc.max(pc.list_value_length(column)).as_py() for column in lists}
    if len(batch) >= FEWEST_PROBES and lengths == {1}:
        log.warning(
            "Each probe has one candidate, so a per-probe normalizer such as the default gives them all one "
            "score: use raw or znorm. If they are verification claims, rank-1 and FNIR count every impostor "
            "as a miss: measure them with `streamfuse evaluate`."
        )


def _is_square(chunk: FileChunk) -> bool:
    gallery = index_of(chunk.schema).pool
    return len(chunk) == len(gallery.ids) > 1 and bool((gallery.find(chunk.ids()) >= 0).all())

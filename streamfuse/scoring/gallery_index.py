"""Aligns the galleries of the dense matchers by id."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Ints, Refs
from streamfuse.batch.gallery import gallery_text, parse_gallery
from streamfuse.batch.schema import is_dense
from streamfuse.scoring.kernels.ids import NO_REF, IdPool


@dataclass(frozen=True)
class Templates:
    """For a gallery that repeats ids: the columns sorted by id, and where each id's run starts."""

    order: Ints
    starts: Ints


@dataclass(frozen=True)
class Gallery:
    """One matcher's columns, counted after any templates have been collapsed."""

    ref_of_column: Refs
    column_of_ref: Refs  # with an extra NO_REF at the end
    templates: Templates | None


@dataclass(frozen=True, eq=False)
class GalleryIndex:
    """Every id of every gallery, sorted, so that a lower ref is an earlier id."""

    pool: IdPool
    galleries: dict[str, Gallery]

    @property
    def size(self) -> int:
        return len(self.pool.ids)


# Parsing a gallery costs far more than scoring a probe against it, and streams repeat their schema.
_recent: deque[tuple[pa.Schema, GalleryIndex]] = deque(maxlen=4)


def index_of(schema: pa.Schema) -> GalleryIndex:
    for known, index in tuple(_recent):
        if known.equals(schema, check_metadata=True):
            return index
    index = _build(schema)
    _recent.appendleft((schema, index))
    return index


def _build(schema: pa.Schema) -> GalleryIndex:
    sources = {
        field.name: (gallery_text(schema, field.name), field.type.list_size)
        for field in schema
        if is_dense(field.type)
    }
    owners = {source: name for name, source in sources.items()}
    parsed = {source: parse_gallery(*source, name) for source, name in owners.items()}
    ids = pc.unique(pa.chunked_array(parsed.values(), pa.string())).sort()
    galleries = {source: _gallery(own, ids) for source, own in parsed.items()}
    return GalleryIndex(IdPool.of_sorted(ids), {name: galleries[source] for name, source in sources.items()})


def _gallery(own: pa.Array, ids: pa.Array) -> Gallery:
    refs = np.array(pc.index_in(own, ids), np.int32)
    templates = None
    if np.bincount(refs).max() > 1:
        order = np.argsort(refs, kind="stable")
        refs, starts = np.unique(refs[order], return_index=True)
        templates = Templates(order, starts)
    columns = np.full(len(ids) + 1, NO_REF, np.int32)
    columns[refs] = np.arange(len(refs))
    return Gallery(refs, columns, templates)

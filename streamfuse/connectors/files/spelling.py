"""Warns of candidate ids that are spelled two ways. Ids are compared as text, so those would never meet."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools
from streamfuse.batch.schema import PADDING_IDS, is_shortlist
from streamfuse.batch.validate import probe_columns
from streamfuse.batch.views import shortlists
from streamfuse.scoring.gallery_index import index_of

log = logging.getLogger(__name__)


def warn_of_spelling(batch: pa.RecordBatch) -> None:
    labels = probe_columns(batch)["truth"].drop_null()
    if _one_gallery_has_all(batch.schema, labels):
        return
    matchers = {repr(name): ids for name, ids in _candidates(batch).items() if len(ids)}
    if not matchers:
        return
    sources = {**matchers, "the labels": labels}
    everyone = pc.unique(pa.chunked_array(sources.values(), pa.string()))
    has = np.array([pc.is_in(everyone, ids) for ids in sources.values()])
    if twins := _twins(everyone, has[:-1]):
        owners = [list(sources)[has[:, twin].argmax()] for twin in twins]
        log.warning(
            "%r of %s and %r of %s count as two candidates, because ids are compared as text. If they are "
            "one, spell them alike.",
            *(everyone[twins[0]].as_py(), owners[0], everyone[twins[1]].as_py(), owners[1]),
        )
    elif len(matchers) > 1:
        shared = has[:-1].sum(axis=0) > 1
        for name, own in zip(matchers, has[:-1], strict=True):
            if not (own & shared).any():
                log.warning("%s has no id in common with any other matcher. Check their spelling.", name)


def _one_gallery_has_all(schema: pa.Schema, labels: pa.Array) -> bool:
    """The usual case, which the index settles without going through a large gallery again."""
    index = index_of(schema)
    return (
        not any(map(is_shortlist, schema.types))
        and all(len(gallery.ref_of_column) == index.size for gallery in index.galleries.values())
        and bool((index.pool.find(labels) >= 0).all())
    )


def _candidates(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Each matcher's distinct ids."""
    index = index_of(batch.schema)
    found = {name: index.pool.take(gallery.ref_of_column) for name, gallery in index.galleries.items()}
    for field in batch.schema:
        if is_shortlist(field.type):
            ids = pc.unique(shortlists(batch[field.name]).ids)
            found[field.name] = ids.filter(pc.invert(pc.is_in(ids, PADDING_IDS)))
    return found


def _twins(ids: pa.Array, has: Bools) -> tuple[int, int] | None:
    """Two ids that look alike. A matcher that has both tells them apart on purpose."""
    looks = np.asarray(_plainly(ids).dictionary_encode().indices)
    order = np.argsort(looks, kind="stable")
    first, second = order[:-1], order[1:]
    doubtful = (looks[first] == looks[second]) & ~(has[:, first] & has[:, second]).any(axis=0)
    return (int(first[doubtful][0]), int(second[doubtful][0])) if doubtful.any() else None


def _plainly(ids: pa.Array) -> pa.Array:
    """Without what typists and spreadsheets change: case, width, outer spaces, leading zeros and a .0."""
    text = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")))
    return pc.replace_substring_regex(text, r"^0*(\d+)(?:\.0+)?$", r"\1")

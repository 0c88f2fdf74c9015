"""The ids of a dense matcher's columns, kept as JSON in Arrow metadata."""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamfuse.batch.ids import id_text
from streamfuse.batch.schema import GALLERY_KEY
from streamfuse.errors import InputError

# Marks a dense column that has a gallery. polars drops all metadata but an extension type's, and without
# this mark its ids would silently become positions.
NAMED = {b"ARROW:extension:name": b"streamfuse.dense"}


def gallery_metadata(ids: Iterable[str | int]) -> dict[bytes, bytes]:
    return {GALLERY_KEY: json.dumps(list(map(id_text, ids)), separators=(",", ":")).encode()}


def named_field(field: pa.Field, ids: Iterable[str | int]) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), **NAMED, **gallery_metadata(ids)})


def gallery_text(schema: pa.Schema, matcher: str) -> bytes | None:
    """The matcher's gallery, still as JSON. The field's own comes before the schema's."""
    own = schema.field(matcher).metadata or {}
    text: bytes | None = own[GALLERY_KEY] if GALLERY_KEY in own else (schema.metadata or {}).get(GALLERY_KEY)
    if text is None and NAMED.items() <= own.items():
        raise InputError(
            f"Matcher {matcher!r} has lost the ids of its gallery, as happens in polars, which drops Arrow's "
            "metadata. In Python, give them again as gallery=[...]. To edit a file of scores, use pyarrow."
        )
    return text


def parse_gallery(text: bytes | None, size: int, matcher: str) -> pa.Array:
    """One id per column, as text. Columns of a matcher without a gallery are "0", "1" and so on."""
    if text is None:
        return pa.array(np.arange(size)).cast(pa.string())
    place = f"The gallery of matcher {matcher!r}"
    try:
        ids = json.loads(text)
        if not isinstance(ids, list) or not set(map(type, ids)) <= {str, int} or "" in ids:
            raise ValueError("every id must be an integer or text that is not empty")
        gallery = pa.array(list(map(str, ids)), pa.string())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not a JSON array of ids: {error}.") from error
    if len(gallery) != size:
        raise InputError(f"{place} has {len(gallery):,} ids, but each row has {size:,} scores.")
    return gallery

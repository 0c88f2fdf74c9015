"""Whether lower scores are better, where the order of the input showed it. It is kept in Arrow metadata."""

import pyarrow as pa

from streamfuse.batch.schema import DIRECTION_KEY, is_shortlist


def shown_direction(field: pa.Field) -> str | None:
    """From the column's metadata, or else from its score's: a bare array has no field to carry any."""
    holders = [field, field.type.value_type["score"]] if is_shortlist(field.type) else [field]
    for holder in holders:
        if (mark := (holder.metadata or {}).get(DIRECTION_KEY)) in (b"distance", b"similarity"):
            return str(mark.decode())
    return None


def shown_directions(schema: pa.Schema) -> dict[str, str]:
    return {field.name: direction for field in schema if (direction := shown_direction(field))}

"""The columns of an input batch, and the limits on its size."""

import pyarrow as pa

GALLERY_KEY = b"streamfuse.gallery"
DIRECTION_KEY = b"streamfuse.direction"

# On the id field of shortlists whose ids are positions in a vector index, which a gallery can name.
POSITIONS_KEY = b"streamfuse.positions"

PROBE_FIELDS = pa.schema(
    [
        ("probe_id", pa.string()),
        ("truth", pa.string()),
        ("enrolled", pa.bool_()),
        ("time", pa.timestamp("us", "UTC")),
    ]
)


MAX_MATCHERS = 64
MAX_GALLERY = 20_000_000
MAX_BATCH_BYTES = 2**30

# What readers and the service aim for: large enough to hide the fixed cost of a batch.
TARGET_BATCH_BYTES = 8 * 2**20

# Vector indexes pad with the largest float32. No score of this size or more, and no NaN, is a measurement.
SCORE_LIMIT = 2.0**126

# What fills a short answer in place of a candidate.
PADDING_IDS = pa.array(["", "-1"])


def is_dense(kind: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_list(kind) and _is_number(kind.value_type))


def is_shortlist(kind: pa.DataType) -> bool:
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(
        listed
        and pa.types.is_struct(kind.value_type)
        and {"id", "score"} <= {field.name for field in kind.value_type}
    )


def is_id(kind: pa.DataType) -> bool:
    """Whether values of this type can be spelled as ids without losing anything."""
    if pa.types.is_dictionary(kind):
        return is_id(kind.value_type)
    return bool(
        pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    )


def is_score(kind: pa.DataType) -> bool:
    return _is_number(kind) or kind == pa.null()


def matcher_names(schema: pa.Schema) -> tuple[str, ...]:
    return tuple(field.name for field in schema if is_dense(field.type) or is_shortlist(field.type))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

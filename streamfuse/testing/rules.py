"""The checks of an alert rule."""

import pyarrow as pa

from streamfuse.plugin import AlertRule
from streamfuse.testing.checks import instance
from streamfuse.testing.samples import SEGMENT, Choices, troubled_stream, with_context
from streamfuse.testing.streams import Stream, check_stream


def check_rule(
    rule: AlertRule | type[AlertRule],
    *,
    batch: pa.RecordBatch | None = None,
    by: str = SEGMENT,
    context: Choices | None = None,
) -> None:
    """Check an instance, or a class with its default options, on a stream that goes wrong in several ways.

    The checks compare alerts, so they say little of a rule that stays silent. If yours does, give it a
    `batch` of your own that makes it fire, and name its column of segments with `by`. `context` maps
    columns to the values to make them from.
    """
    method = instance(rule, AlertRule)
    if by != SEGMENT and (batch is None or by not in batch.schema.names):
        raise AssertionError(f"by = {by!r} must name a column of the batch that you give.")
    batch = with_context(troubled_stream() if batch is None else batch, method, context)
    check_stream(Stream(method, batch, {"fusion": "sum", "threshold": 8.0, "by": by}))

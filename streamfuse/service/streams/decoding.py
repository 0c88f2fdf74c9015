"""Reads a message as the body of a request, with the same checks."""

import re
from dataclasses import replace

import pyarrow as pa

from streamfuse.runtime.commands import Truth
from streamfuse.runtime.join.submission import Submission
from streamfuse.runtime.sources.progress import Received
from streamfuse.scoring.plan import Plan
from streamfuse.service.codecs.arrow import read_stream
from streamfuse.service.codecs.json import read_labels, read_probes
from streamfuse.service.limits import Limits
from streamfuse.service.refusals import TooLargeError
from streamfuse.service.validator import Checked, Validator

_ARROW = (b"\xff\xff\xff\xff", b"ARROW1")  # a stream, and a file, which gets an error of its own
_LABELS = re.compile(rb'\s*\{\s*"labels"\s*:\s*\[')


def decode(message: Received, plan: Plan, columns: pa.Schema, limits: Limits) -> Checked | dict[str, Truth]:
    """Probes or labels. `columns` are those of the results so far."""
    body, matchers = message.body, (*plan.names, *plan.retired)
    arrow = body.startswith(_ARROW) and not message.labels
    if len(body) > (limit := limits.request_bytes if arrow else limits.json_bytes):
        raise TooLargeError(f"The message is over the limit of {limit:,} bytes.")
    if message.labels or (_LABELS.match(body) and "labels" not in matchers):
        return read_labels(body, limits)
    batch, given = (read_stream(body, limit), None) if arrow else read_probes(body, matchers, columns, limits)
    return Validator(batch.schema, plan, limits).check(batch, given)


def only(submission: Submission, ids: set[str]) -> Submission:
    rows = [row for row, probe_id in enumerate(submission.ids) if probe_id in ids]
    return replace(
        submission,
        batch=submission.batch.take(pa.array(rows, pa.int64())),
        ids=[submission.ids[row] for row in rows],
        digests=[submission.digests[row] for row in rows],
    )

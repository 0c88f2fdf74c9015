"""For the commands that take every probe for a search: notices verification claims."""

import logging

import pyarrow.compute as pc

from streamfuse.batch.schema import is_shortlist
from streamfuse.batch.validate import probe_columns
from streamfuse.connectors.files.source import Source
from streamfuse.errors import InputError

log = logging.getLogger(__name__)

# Among fewer probes than this, what looks like a pattern may be chance.
FEWEST_PROBES = 30


def check_searches(source: Source, has_normalizer: bool) -> None:
    batch = next(source.batches())
    lists = [column for column in batch.select(source.matchers).columns if column.null_count < len(column)]
    if len(batch) < FEWEST_PROBES or {pc.max(pc.list_value_length(own)).as_py() for own in lists} != {1}:
        return
    # Matchers that each name their one best candidate can still outvote each other.
    claims = [own.flatten().field("id") for own in lists if is_shortlist(own.type)]
    if not all(own.equals(claims[0]) for own in claims):
        return
    if not has_normalizer:
        raise InputError(
            "Each probe has one candidate, so the default normalizer would give them all one score. Measure "
            "verification trials with `streamfuse evaluate`, or add --normalizer raw or --normalizer znorm."
        )
    probes = probe_columns(batch)
    if probes["truth"].null_count < len(batch):
        log.warning(
            "Each probe has one candidate. If they are verification trials, rank-1 and FNIR count every "
            "impostor as a miss: measure them with `streamfuse evaluate`."
        )

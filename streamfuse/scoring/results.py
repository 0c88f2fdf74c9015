"""The results of a batch as Arrow: one row per probe."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Floats, Refs
from streamfuse.batch.plain import plain_column, plain_type
from streamfuse.batch.schema import PROBE_FIELDS
from streamfuse.plugin import Evidence, Status
from streamfuse.scoring import calls
from streamfuse.scoring.kernels.ids import IdPool
from streamfuse.scoring.other_winners import other_thresholds, promotable
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.ranking import Ranking

STATUS_NAMES = pa.array([status.name.lower() for status in Status])

# pyarrow adds these when it reads a folder, and fails if a file has one of its own.
DATASET_COLUMNS = ("__filename", "__fragment_index", "__batch_index", "__last_in_fragment")

MATCHER_RESULT = pa.struct(
    [
        ("status", pa.string()),
        ("quarantined", pa.bool_()),
        ("top_candidate", pa.string()),
        ("top_score", pa.float64()),
        ("top_wscore", pa.float64()),
        ("winner_score", pa.float64()),
        ("winner_normalized", pa.float64()),
        ("contribution", pa.float64()),
        ("winner_without", pa.string()),
        ("score_without", pa.float64()),
        ("match_without", pa.bool_()),
        ("winner_with", pa.string()),
        ("score_with", pa.float64()),
        ("match_with", pa.bool_()),
    ]
)


@lru_cache
def result_schema(matchers: tuple[str, ...]) -> pa.Schema:
    """The columns that every result has. Passed-through columns follow them."""
    return pa.schema(
        [
            ("sequence", pa.int64()),
            PROBE_FIELDS.field("probe_id"),
            ("candidates", pa.list_(pa.string())),
            ("scores", pa.list_(pa.float64())),
            ("match", pa.bool_()),
            ("probability", pa.float64()),
            ("counted", pa.list_(pa.string())),
            ("partial", pa.bool_()),
            ("plan", pa.int64()),
            ("matchers", pa.struct([(name, MATCHER_RESULT) for name in matchers])),
            *(PROBE_FIELDS.field(name) for name in ("truth", "enrolled", "time")),
        ]
    )


def passed_through(given: pa.Schema, matchers: tuple[str, ...]) -> dict[str, pa.Field]:
    """The result field of each other input column. One named like a result column becomes input_NAME."""
    fields = {}
    for field in given:
        if field.name not in (*PROBE_FIELDS.names, *matchers):
            name = result_name(field.name)
            while name != field.name and name in given.names:
                name = f"input_{name}"
            fields[field.name] = pa.field(name, plain_type(field.type))
    return fields


def result_name(column: str) -> str:
    return f"input_{column}" if column in (*result_schema(()).names, *DATASET_COLUMNS) else column


def make_results(
    batch: pa.RecordBatch,
    plan: Plan,
    probes: dict[str, pa.Array],
    pool: IdPool,
    ranking: Ranking,
    leaders: Refs,
    evidence: Evidence,
) -> pa.RecordBatch:
    found, counted = ranking.refs >= 0, evidence.counted
    places = _offsets(found)
    columns = {
        "sequence": pa.array(evidence.sequence),
        "candidates": pa.ListArray.from_arrays(places, pool.ids.take(ranking.refs[found])),
        "scores": pa.ListArray.from_arrays(places, pa.array(ranking.scores[found])),
        "match": _matches(evidence),
        "probability": _nullable(calls.probabilities(plan.fuser, evidence)),
        "counted": pa.ListArray.from_arrays(_offsets(counted), _names(plan.names).take(counted.nonzero()[1])),
        "partial": pa.array(((evidence.status == Status.LATE) & ~evidence.shadow).any(axis=1)),
        "plan": pa.array(np.full(len(batch), plan.version)),
        "matchers": _by_matcher(plan, pool, ranking, leaders, evidence),
        **{name: _detached(column) for name, column in probes.items()},
    }
    schema = result_schema(plan.names)
    arrays = [columns[name] for name in schema.names]
    for name, field in passed_through(batch.schema, plan.names).items():
        schema = schema.append(field)
        arrays.append(_detached(plain_column(batch[name])))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _by_matcher(plan: Plan, pool: IdPool, ranking: Ranking, leaders: Refs, evidence: Evidence) -> pa.Array:
    """Built as one long array and cut up, since each Arrow call costs as much as a probe."""
    signs = np.array([matcher.sign for matcher in plan.matchers])
    everyone = pa.StructArray.from_arrays(
        [
            STATUS_NAMES.take(evidence.status.T.ravel()),
            pa.array(evidence.quarantined.T.ravel()),
            pool.take(leaders.T),
            _nullable(evidence.top_scores[:, :, 0] * signs),
            _nullable(evidence.top_wscore),
            _nullable(ranking.winner_raw * signs),
            _nullable(ranking.winner_normalized),
            _nullable(ranking.contributions),
            *_other_answers(plan, pool, ranking, evidence),
        ],
        fields=list(MATCHER_RESULT),
    )
    size = len(leaders)
    return pa.StructArray.from_arrays([everyone.slice(n * size, size) for n in range(len(signs))], plan.names)


def _other_answers(plan: Plan, pool: IdPool, ranking: Ranking, evidence: Evidence) -> list[pa.Array]:
    """The winner, score and match without each matcher, and then with each that is in shadow."""
    refs, scores, shadow = ranking.other_refs, ranking.other_scores, evidence.shadow
    if plan.decides:
        lowest = other_thresholds(plan, evidence)
        matches = pa.array((scores >= lowest).T.ravel(), mask=np.isnan(lowest).T.ravel())
    else:
        matches = pa.nulls(refs.size, pa.bool_())
    toggled = [pool.take(refs.T), _nullable(scores), matches]
    if not shadow.any():
        return [*toggled, *(pa.nulls(refs.size, column.type) for column in toggled)]
    given = [
        pool.take(ranking.refs[:, 0]),
        _nullable(ranking.scores[:, :1]),
        _matches(evidence),
    ]
    cells = np.arange(refs.size).reshape(len(shadow), -1)
    without = np.where(shadow[:, None], refs.size + cells[0], cells).ravel()
    joined = pa.array(cells.ravel(), mask=~promotable(plan).repeat(len(refs)))
    return [
        *(pa.concat_arrays(pair).take(without) for pair in zip(toggled, given, strict=True)),
        *(column.take(joined) for column in toggled),
    ]


def _matches(evidence: Evidence) -> pa.Array:
    return pa.array((evidence.winner != 0) & ~evidence.rejected, mask=~evidence.has_threshold)


def _nullable(by_probe: Floats) -> pa.Array:
    return pa.array(by_probe.T.ravel(), from_pandas=True)


def _offsets(present: Bools) -> pa.Array:
    offsets = np.zeros(len(present) + 1, np.int32)
    offsets[1:] = present.sum(axis=1).cumsum()
    return pa.array(offsets)


@lru_cache
def _names(matchers: tuple[str, ...]) -> pa.Array:
    return pa.array(matchers, pa.string())


def _detached(column: pa.Array) -> pa.Array:
    """A copy: a column read from Arrow IPC would keep its whole message, scores and all, in memory."""
    return pa.concat_arrays([column])


def numbered(results: pa.RecordBatch, first: int) -> pa.RecordBatch:
    """The same results, in their place in the stream."""
    return results.set_column(0, results.field(0), pa.array(np.arange(first, first + len(results))))

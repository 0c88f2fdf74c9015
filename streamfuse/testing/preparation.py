"""Brings a normalizer or fuser into the state in which it scores: fitted, and with what a stream teaches."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from streamfuse.analysis.training.labelled import TrainingSet
from streamfuse.analysis.training.methods import fit_methods
from streamfuse.plugin import Fuser, Learner, Normalizer
from streamfuse.plugin.chain import steps_of
from streamfuse.scoring.plan import Plan
from streamfuse.testing.checks import check
from streamfuse.testing.samples import SEGMENT, Choices, plain_stream, with_context
from streamfuse.testing.streams import Stream, check_pruning, check_stream

M = TypeVar("M", Normalizer, Fuser)


def fitted_for_checks(
    method: M, batch: pa.RecordBatch | None, settings: Mapping[str, Any], made_up: Callable[[M], M]
) -> M:
    """To the author's scores if they have labels, or else by `made_up`."""
    if not method.needs_fit:
        return method
    with check(method, "fit"):
        if batch is None or "truth" not in batch.schema.names:
            return made_up(method)
        return in_plan(
            method, fit_methods(Stream(method, batch, settings).plan, TrainingSet(lambda: [batch]))
        )


def check_in_stream(
    method: M,
    batch: pa.RecordBatch | None,
    settings: Mapping[str, Any],
    matchers: Sequence[str],
    context: Choices | None,
) -> M | None:
    """Returns a learner as it stands at the end."""
    parts = steps_of(method) if isinstance(method, Normalizer) else [method]
    learns = any(isinstance(part, Learner) for part in parts)
    if batch is None and not learns:
        return None
    batch = with_context(plain_stream(matchers) if batch is None else batch, method, context)
    stream = Stream(method, batch, {**settings, "by": SEGMENT})
    plan = check_stream(stream) if learns else stream.plan
    check_pruning(stream, plan)
    return in_plan(method, plan) if learns else None


def in_plan(method: M, plan: Plan) -> M:
    return plan.fuser if isinstance(method, Fuser) else plan.matchers[0].normalizer

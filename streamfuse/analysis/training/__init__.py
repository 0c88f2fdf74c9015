"""Learns a plan's fitted parts, and its decision threshold, from labelled scores."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from streamfuse.analysis.training.labelled import Mates, TrainingSet
from streamfuse.analysis.training.methods import fit_methods
from streamfuse.analysis.training.stream import learned_from
from streamfuse.plugin.chain import make_normalizer
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import check_settings, draft_plan
from streamfuse.scoring.settings import FittedSettings, Settings


def needs_fit(settings: Settings, registry: Registry) -> bool:
    draft = check_settings(settings, registry)
    normalizers = [matcher.normalizer for matcher in draft.matchers]
    if not isinstance(settings, FittedSettings):
        normalizers.append(make_normalizer(settings.normalizer, registry))
    return draft.fuser.needs_fit or any(normalizer.needs_fit for normalizer in normalizers)


def fit_plan(
    settings: Settings,
    matchers: Sequence[str],
    registry: Registry,
    batches: Iterable[pa.RecordBatch] | Callable[[], Iterable[pa.RecordBatch]],
    mates: Mates | None = None,
) -> Plan:
    """The plan with every method fitted. The threshold stays as the settings have it.

    Training can take several passes. Given a function that yields the batches anew, memory is bounded; plain
    batches are all held. `mates` names them where a probe can have several.
    """
    source = batches if callable(batches) else list(batches).__iter__
    return learned_from(
        fit_methods(draft_plan(settings, matchers, registry), TrainingSet(source, mates)), source()
    )

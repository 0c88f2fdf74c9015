"""`streamfuse.fit`"""

from collections.abc import Iterable
from typing import Any

from streamfuse.analysis.training.labelled import TrainingSet
from streamfuse.analysis.training.methods import fit_methods
from streamfuse.analysis.training.stream import learned_from
from streamfuse.analysis.training.threshold import fit_threshold
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.source import open_runs
from streamfuse.errors import SettingsError
from streamfuse.monitor.input_checks import checked
from streamfuse.runtime.arguments import read_arguments
from streamfuse.scoring.checks.spelling import as_spelled
from streamfuse.scoring.columns import admitted
from streamfuse.scoring.model import Model, describe_model
from streamfuse.scoring.planning import check_settings, draft_plan
from streamfuse.scoring.settings import FIXED_FUSER

DEFAULT_FPIR = 0.01


def fit(
    runs: Runs,
    truth: Any = None,
    *,
    probe_ids: Iterable[Any] | None = None,
    gallery: Gallery = None,
    fpir: float | None = DEFAULT_FPIR,
    **settings: Any,
) -> Model:
    """Learns the methods that need training, and a threshold that `fpir` of searches without a mate pass.

    With `fpir=None` the model has no threshold. Give the result to `fuse` or `Scorer` as `model=`.
    """
    if fpir is not None and not 1e-5 <= fpir < 1:
        raise SettingsError(f"--fpir is a share from 0.00001 to below 1, such as 0.01 for 1%, not {fpir:g}.")
    if settings.get("model") is not None:
        raise SettingsError("A model is fitted from settings, not from another model.")
    arguments = read_arguments(**settings)
    chosen, registry = arguments.settings(), arguments.registry
    if chosen.fusion is None:
        chosen = chosen.model_copy(update={"fusion": FIXED_FUSER})
    check_settings(chosen, registry)
    if chosen.threshold is not None and fpir not in (None, DEFAULT_FPIR):
        raise SettingsError("Give an FPIR or a threshold of your own, not both.")
    source = open_runs(runs, truth, probe_ids, gallery)
    chosen = chosen.with_directions(source.directions)
    draft = draft_plan(chosen, source.matchers, registry)
    for _ in checked(source.batches(), draft, source.mates):
        pass  # once, though training takes several passes
    labelled = TrainingSet(
        lambda: (admitted(own, draft) for own in source.batches()), as_spelled(source.mates, draft.ids)
    )
    plan = learned_from(fit_methods(draft, labelled), labelled.batches())
    training: dict[str, Any] = {"probes": source.probes, "input": source.fingerprint, "threshold": None}
    if fpir is not None and chosen.threshold is None:
        plan, training["threshold"] = fit_threshold(plan, labelled, fpir)
    return Model(describe_model(plan, training))

"""`streamfuse.evaluate`"""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

import numpy as np

from streamfuse.analysis.evaluation.cameras import Cameras
from streamfuse.analysis.evaluation.chimeric import group_modalities
from streamfuse.analysis.evaluation.experiment import Experiment
from streamfuse.analysis.evaluation.measure import Criteria
from streamfuse.analysis.evaluation.notes import notes_on
from streamfuse.analysis.evaluation.reading import read_labelled
from streamfuse.analysis.evaluation.recipes import Trainer, for_claims, make_recipes
from streamfuse.analysis.evaluation.result import Evaluation
from streamfuse.analysis.evaluation.scoreset import Task
from streamfuse.analysis.input_warnings import recorded_warnings
from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.metrics.ranks import Ties
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.source import Scores, open_runs
from streamfuse.errors import SettingsError, suggest
from streamfuse.runtime.arguments import read_arguments

RANKS, FPIRS = (5, 10), (0.01, 0.1)
MAX_ROUNDS = 10_000


def evaluate(
    runs: Runs,
    truth: Any = None,
    *,
    probe_ids: Iterable[Any] | None = None,
    gallery: Gallery = None,
    normalizer: Any = None,
    fusion: Any = None,
    ranks: Sequence[int] = RANKS,
    fpirs: Sequence[float] = FPIRS,
    ties: Ties = "worst",
    task: Task | None = None,
    cameras: Cameras | None = None,
    dev: Any = None,
    train_on_test: bool = False,
    chimeric: int | None = None,
    modalities: Sequence[Sequence[str]] = (),
    costs: Mapping[str, float | None] | None = None,
    **settings: Any,
) -> Evaluation:
    """Measures each matcher alone, and their fusion, on labelled scores.

    `normalizer` and `fusion` each take one method, or a list to compare. A method that has to be trained
    learns from `dev`, a pair of runs and truth, or else from the other half of the people.

    >>> runs = {"text": {"q": {"a": 9, "b": 4, "c": 1}}, "vector": {"q": {"b": 0.9, "c": 0.5, "a": 0.1}}}
    >>> found = evaluate(runs, {"q": "b"}, fusion=["sum", "rrf"], normalizer="minmax")
    >>> found.to_arrow().select(["system", "mrr"]).to_pydict()
    {'system': ['text', 'vector', 'minmax / sum', 'minmax / rrf'], 'mrr': [0.5, 1.0, 1.0, 1.0]}
    """
    normalizers, fusions, model = _listed(normalizer), _listed(fusion), settings.get("model")
    if model is not None and (normalizers or fusions):
        raise SettingsError("A model fixes the normalizer and the fuser: give --model or those, not both.")
    if settings.get("fpir") is not None:
        raise SettingsError("evaluate gives the FNIR at any number of FPIRs. Give them as fpirs=[0.01].")
    if modalities and not chimeric:
        raise SettingsError("--modality only has a meaning with --chimeric N.")
    if chimeric is not None and not 2 <= chimeric <= MAX_ROUNDS:
        raise SettingsError(f"--chimeric takes 2 to {MAX_ROUNDS:,} sets, not {chimeric}.")
    if task not in (None, *get_args(Task)):
        raise SettingsError(f"There is no task {task!r}. {suggest(str(task), get_args(Task))}")
    criteria = Criteria(
        ties, np.ravel(ranks).tolist(), np.ravel(fpirs).tolist(), Costs.checked(**(costs or {}))
    )
    arguments = read_arguments(**settings)
    shared, registry = arguments.settings(), arguments.registry

    with recorded_warnings() as warnings:
        source = open_runs(runs, truth, probe_ids, gallery)
        shared = shared.with_directions(source.directions)
        recipes, refusals = make_recipes(shared, normalizers, fusions, registry)
        development = None if dev is None else _open_development(dev, gallery, source)
        if not train_on_test:
            _refuse_training_scores(source, development, model)
        groups = group_modalities(source.matchers, modalities) if chimeric else []
        scores = read_labelled(source, recipes[0].settings, registry, task, cameras=cameras)
        if scores.claims_only and not normalizers:
            recipes, refusals = make_recipes(for_claims(shared, len(source.matchers)), (), fusions, registry)
        training = (
            None
            if development is None
            else read_labelled(development, recipes[0].settings, registry, task, source.matchers)
        )
        experiment = Experiment(scores, recipes, Trainer(registry, training, train_on_test), criteria)
        if chimeric:
            experiment.add_chimeric(groups, chimeric)
        figures = experiment.as_json()
    notes = [*notes_on(experiment, figures), *refusals]
    curves = {name: own.curve for name, own in (experiment.matchers | experiment.fusions).items()}
    return Evaluation(
        {**figures, "version": version("streamfuse"), "warnings": warnings, "notes": notes}, curves
    )


def _listed(methods: Any) -> Sequence[Any]:
    return [] if methods is None else methods if isinstance(methods, list | tuple) else [methods]


def _open_development(dev: Any, gallery: Gallery, source: Scores) -> Scores:
    runs, truth = dev if isinstance(dev, tuple) and len(dev) == 2 else (dev, None)
    development = open_runs(runs, truth, None, gallery)
    if set(development.matchers) != set(source.matchers):
        raise SettingsError(
            f"The development set has the matchers {', '.join(development.matchers)}, but the input has "
            f"{', '.join(source.matchers)}. A matcher that is named after its file needs the same file name."
        )
    return development


def _refuse_training_scores(source: Scores, development: Scores | None, model: Any) -> None:
    remedy = "which would flatter the result. Use other scores, or insist with --train-on-test."
    if development and development.fingerprint == source.fingerprint:
        raise SettingsError(f"The development set is the input itself, {remedy}")
    if model is not None:
        training = (model if isinstance(model, Mapping) else json.loads(Path(model).read_bytes())).get(
            "training"
        )
        if isinstance(training, dict) and training.get("input") == source.fingerprint:
            raise SettingsError(f"The model was fitted to this very input, {remedy}")

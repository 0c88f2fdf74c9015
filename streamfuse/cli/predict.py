"""`streamfuse predict`: the error that Poh and Bengio's models expect of each fusion rule."""

import json as jsonlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamfuse.cli.analysis_options import CostOptions, ReportOption, TaskName, TaskOption
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import METHOD, Json, MatcherOptions
from streamfuse.errors import InputError, SettingsError

if TYPE_CHECKING:
    from streamfuse.analysis.theory.model import ScoreModel

SUMMARY = "summary.json"


def predict(
    inputs: InputOptions,
    matchers: MatcherOptions,
    costs: CostOptions,
    normalizer: Annotated[
        str | None, Option(metavar=METHOD, help="Model these scores. Default: the raw ones.")
    ] = None,
    threshold: Annotated[
        list[float] | None, Option(help="Give FAR, FRR, HTER, WER and DCF here. Repeatable.")
    ] = None,
    task: TaskOption = None,
    report: ReportOption = None,
    json: Json = False,
) -> None:
    """Predict the EER of each fusion rule and subset, from labelled scores or an output directory."""
    from streamfuse.analysis.input_warnings import recorded_warnings
    from streamfuse.analysis.metrics.costs import checked_thresholds
    from streamfuse.analysis.report.prediction import PredictionReport
    from streamfuse.analysis.theory.prediction import Prediction
    from streamfuse.cli.present import present

    thresholds, weighing = checked_thresholds(threshold or ()), costs.checked()
    first, *others = inputs.inputs
    if (first / SUMMARY).is_file():
        reading = {
            **asdict(inputs),
            **asdict(matchers),
            "inputs": others,
            "normalizer": normalizer,
            "task": task,
        }
        if any(value not in (None, False, []) for value in reading.values()):
            raise SettingsError(
                f"{first} is an output directory, which keeps only the moments of raw scores. It takes no "
                "other input, and no option on how to read or normalize scores."
            )
        model, facts = _from_summary(first / SUMMARY)
    else:
        with recorded_warnings() as warnings:
            model, facts = _from_scores(inputs, matchers, normalizer, task)
        facts["warnings"] = warnings
    if not model.alone:
        reasons = " ".join(f"{name}: {reason}" for name, reason in model.left_out.items())
        raise InputError(f"The Gaussian model holds for none of the matchers. {reasons}")
    present(PredictionReport(Prediction(model), facts, thresholds, weighing), inputs.inputs, report, json)


def _from_summary(path: Path) -> tuple["ScoreModel", dict[str, Any]]:
    from streamfuse.analysis.theory.model import model_of_summary

    try:
        summary = jsonlib.loads(path.read_bytes())
        distances = [name for name, own in summary["matchers"].items() if own["direction"] == "distance"]
        facts = {"normalizer": None, "distances": distances, "correlation": summary.get("correlation")}
        return model_of_summary(summary), facts
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a summary from streamfuse: {type(error).__name__}: {error}."
        ) from error


def _from_scores(
    inputs: InputOptions, options: MatcherOptions, normalizer: str | None, task: TaskName | None
) -> tuple["ScoreModel", dict[str, Any]]:
    from streamfuse.analysis.evaluation.reading import read_labelled
    from streamfuse.analysis.evaluation.recipes import normalized_scores, with_methods
    from streamfuse.analysis.metrics.correlation import class_correlations
    from streamfuse.analysis.theory.model import model_of_scores
    from streamfuse.scoring.planning import check_settings
    from streamfuse.scoring.settings import make_settings

    registry = options.registry
    settings = with_methods(make_settings(*options.layers()), normalizer or "raw", "sum")
    check_settings(settings, registry)
    source = inputs.open(registry, settings)
    settings = settings.with_directions(source.directions)
    scores = read_labelled(source, settings, registry, task.value if task else None)
    classes = scores.classes(normalized_scores(scores, settings, registry))
    names = scores.plan.names
    truncated = [name for name, cut in zip(names, scores.truncated, strict=True) if cut]
    distances = [matcher.name for matcher in scores.plan.matchers if matcher.distance]
    facts = {"normalizer": normalizer, "distances": distances, "correlation": class_correlations(*classes)}
    facts["settings"] = {"matchers": scores.plan.describe()["matchers"]}
    return model_of_scores(names, *classes, truncated), facts

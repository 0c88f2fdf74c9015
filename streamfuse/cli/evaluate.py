"""`streamfuse evaluate`: measured error rates, per matcher and fused."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamfuse.cli.analysis_options import CostOptions, ReportOption, TaskOption, read_labelled
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import METHOD, Json, ScoringOptions
from streamfuse.errors import SettingsError

if TYPE_CHECKING:
    from streamfuse.analysis.evaluation.measure import Criteria
    from streamfuse.connectors.files.source import Source
    from streamfuse.plugin.registry import Registry

MAX_RANK = 10_000
MAX_ROUNDS = 10_000


class TieRule(StrEnum):
    worst = "worst"
    even = "split"  # a member called split would hide the method of str
    trec = "trec"


@dataclass(frozen=True, kw_only=True)
class FusionOptions(ScoringOptions):
    """Its settings hold what every compared fusion shares."""

    normalizers: Annotated[
        list[str] | None,
        Option(
            "--normalizer", metavar=METHOD, help="Default: surprisal, or znorm for claims. Repeat to compare."
        ),
    ] = None
    fusions: Annotated[
        list[str] | None, Option("--fusion", metavar=METHOD, help="Default: sum. Repeat to compare.")
    ] = None

    # Not options here: the lists above replace the first two, and the rest concern a running stream.
    normalizer: None = field(default=None, init=False)
    fusion: None = field(default=None, init=False)
    top: None = field(default=None, init=False)
    expected_rejections: None = field(default=None, init=False)
    no_quarantine: bool = field(default=False, init=False)


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    rank: Annotated[
        list[int] | None,
        Option(
            metavar="K",
            min=1,
            max=MAX_RANK,
            help="Give the CMC and precision here. Default: 5, 10. Repeatable.",
        ),
    ] = None
    fpir: Annotated[
        list[float] | None,
        Option(metavar="SHARE", help="Give the FNIR here. Default: 0.01, 0.1. Repeatable."),
    ] = None
    ties: Annotated[
        TieRule, Option(help="Equal scores: mates last, the average over all orders, or trec_eval's order.")
    ] = TieRule.worst

    def criteria(self, costs: CostOptions) -> "Criteria":
        from streamfuse.analysis.evaluation.measure import Criteria

        for share in self.fpir or ():
            if not 0 < share < 1:
                raise SettingsError(
                    f"--fpir is a share between 0 and 1, such as 0.01 for 1%. Got: {share:g}."
                )
        return Criteria(self.ties.value, self.rank or (5, 10), self.fpir or (0.01, 0.1), costs.checked())


def evaluate(
    inputs: InputOptions,
    options: FusionOptions,
    metrics: MetricOptions,
    costs: CostOptions,
    task: TaskOption = None,
    dev: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Scores to train on and choose thresholds with. Repeatable."),
    ] = None,
    train_on_test: Annotated[
        bool,
        Option("--train-on-test", help="Judge trained methods on their own training scores. This flatters."),
    ] = False,
    chimeric: Annotated[
        int | None, Option(metavar="N", min=2, max=MAX_ROUNDS, help="Compare with N sets of chimeric users.")
    ] = None,
    modality: Annotated[
        list[str] | None, Option(metavar="A,B", help="Matchers that --chimeric keeps together. Repeatable.")
    ] = None,
    report: ReportOption = None,
    json: Json = False,
) -> None:
    """Measure the errors of each matcher and of their fusion, on labelled scores."""
    from streamfuse.analysis.evaluation.chimeric import group_modalities
    from streamfuse.analysis.evaluation.evaluate import Evaluation
    from streamfuse.analysis.evaluation.recipes import Trainer, for_claims, make_recipes
    from streamfuse.analysis.report.evaluation import EvaluationReport
    from streamfuse.cli.present import present

    if modality and not chimeric:
        raise SettingsError("--modality only has a meaning with --chimeric N.")
    if options.model and (options.normalizers or options.fusions):
        raise SettingsError("A model fixes the normalizer and the fuser: give --model or those, not both.")
    criteria = metrics.criteria(costs)
    registry, settings = options.registry, options.unchecked_settings()
    recipes, refusals = make_recipes(settings, options.normalizers or (), options.fusions or (), registry)

    source = inputs.open(registry, settings)
    development = _open_development(replace(inputs, inputs=dev), source, registry) if dev else None
    if not train_on_test:
        _refuse_training_scores(source, development, options.model)
    shared = [[name.strip() for name in group.split(",")] for group in modality or ()]
    modalities = group_modalities(source.matchers, shared) if chimeric else []

    scores = read_labelled(source, recipes[0].settings, registry, task)
    if scores.claims_only and not options.normalizers:
        settings = for_claims(settings, len(source.matchers))
        recipes, refusals = make_recipes(settings, (), options.fusions or (), registry)
    training = None
    if development:
        training = read_labelled(development, recipes[0].settings, registry, task, source.matchers)
    evaluation = Evaluation(scores, recipes, Trainer(registry, training, train_on_test), criteria)
    if chimeric:
        evaluation.add_chimeric(modalities, chimeric)
    present(EvaluationReport(evaluation, refusals), inputs.inputs, report, json)


def _open_development(options: InputOptions, source: "Source", registry: "Registry") -> "Source":
    development = options.open(registry)
    if set(development.matchers) != set(source.matchers):
        raise SettingsError(
            f"The development set has the matchers {', '.join(development.matchers)}, but the input has "
            f"{', '.join(source.matchers)}. A matcher that is named after its file needs the same file name."
        )
    return development


def _refuse_training_scores(source: "Source", development: "Source | None", model: Path | None) -> None:
    from json import loads

    remedy = "which would flatter the result. Use other scores, or insist with --train-on-test."
    if development and development.fingerprint == source.fingerprint:
        raise SettingsError(f"The development set is the input itself, {remedy}")
    training = loads(model.read_bytes()).get("training") if model else None
    if isinstance(training, dict) and training.get("input") == source.fingerprint:
        raise SettingsError(f"The model {model} was fitted to this very input, {remedy}")

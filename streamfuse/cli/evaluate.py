"""`streamfuse evaluate`: measured error rates, per matcher and fused."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from streamfuse.cli.analysis_options import CostOptions, ReportOption, TaskOption, arguments_of
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import METHOD, Json, ScoringOptions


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
        int | None, Option(metavar="N", help="Compare with N sets of chimeric users.")
    ] = None,
    modality: Annotated[
        list[str] | None, Option(metavar="A,B", help="Matchers that --chimeric keeps together. Repeatable.")
    ] = None,
    report: ReportOption = None,
    json: Json = False,
) -> None:
    """Measure the errors of each matcher and of their fusion, on labelled scores."""
    from streamfuse.analysis.evaluation import api
    from streamfuse.analysis.evaluation.recipes import make_recipes
    from streamfuse.analysis.input_warnings import recorded_warnings
    from streamfuse.cli.present import present

    # Checked before the input is read, so that a typo costs no wait.
    registry, settings = options.registry, options.unchecked_settings()
    make_recipes(settings, options.normalizers or (), options.fusions or (), registry)
    with recorded_warnings() as warnings:
        found = api.evaluate(
            inputs.open(registry, settings),
            normalizer=options.normalizers,
            fusion=options.fusions,
            ranks=metrics.rank or api.RANKS,
            fpirs=metrics.fpir or api.FPIRS,
            ties=metrics.ties.value,
            task=task.value if task else None,
            dev=replace(inputs, inputs=dev).open(registry) if dev else None,
            train_on_test=train_on_test,
            chimeric=chimeric,
            modalities=[[name.strip() for name in group.split(",")] for group in modality or ()],
            costs=asdict(costs),
            **arguments_of(options),
        )
    found.figures["warnings"] = warnings
    present(found, inputs.inputs, report, json)

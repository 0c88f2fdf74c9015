"""`streamfuse drill`"""

from dataclasses import dataclass, field
from typing import Annotated

from typer import Option

from streamfuse.cli.analysis_options import ReportOption
from streamfuse.cli.display import console
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, ScoringOptions


@dataclass(frozen=True, kw_only=True)
class DrillOptions(ScoringOptions):
    # Not options here: a drill judges the winner alone, both with and without quarantine.
    top: None = field(default=None, init=False)
    no_quarantine: bool = field(default=False, init=False)


def drill(
    inputs: InputOptions,
    scoring: DrillOptions,
    limit: Annotated[int, Option(metavar="PROBES", min=30, help="Use at most this many probes.")] = 1000,
    report: ReportOption = None,
    json: Json = False,
) -> None:
    """Break each matcher in each way, on your own scores, to see how soon it is named and what that saves."""
    from rich.progress import track

    from streamfuse.analysis.drill import Drill
    from streamfuse.analysis.faults import FAULTS
    from streamfuse.analysis.report.drill import DrillReport
    from streamfuse.cli.present import present

    configuration = scoring.configuration()
    source = inputs.open(scoring.registry, configuration.settings, searches=True)
    exercise = Drill(
        source.batches(), configuration.for_input(source.matchers, source.schema), limit, source.mates
    )
    bar, total = console(stderr=True), len(source.matchers) * len(FAULTS)
    trials = track(
        exercise.trials(), "Drilling", total, console=bar, transient=True, disable=not bar.is_terminal
    )
    present(DrillReport(exercise, list(trials)), inputs.inputs, report, json)

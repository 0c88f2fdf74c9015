"""`streamfuse drill`"""

from dataclasses import dataclass, field
from typing import Annotated

from typer import Option

from streamfuse.cli.analysis_options import ReportOption, arguments_of
from streamfuse.cli.display import console
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, StreamOptions


@dataclass(frozen=True, kw_only=True)
class DrillOptions(StreamOptions):
    # Not options here: a drill judges the winner alone, with and without quarantine, and withholds labels.
    top: None = field(default=None, init=False)
    no_quarantine: bool = field(default=False, init=False)
    fpir: None = field(default=None, init=False)


def drill(
    inputs: InputOptions,
    scoring: DrillOptions,
    limit: Annotated[
        int | None,
        Option(metavar="PROBES", help="Use at most this many probes. Default: 1,000, or 300 of a segment."),
    ] = None,
    segment: Annotated[
        str | None, Option(metavar="VALUE", help="Break only the probes with this value of --by.")
    ] = None,
    decay: Annotated[bool, Option("--decay", help="Make each matcher slowly worse instead.")] = False,
    slide: Annotated[
        int | None, Option(metavar="PROBES", help="How long the decay takes. Default: 20,000.")
    ] = None,
    report: ReportOption = None,
    json: Json = False,
) -> None:
    """Break each matcher in each way, on your own scores, to see how soon it is named and what that saves."""
    from rich.progress import track

    from streamfuse.analysis.drill import api
    from streamfuse.cli.present import present

    bar = console(stderr=True)
    found = api.drill(
        inputs.open(scoring.registry, scoring.configuration().settings, searches=True),
        limit=limit,
        segment=segment,
        decay=decay,
        slide=slide,
        progress=lambda trials, total: track(
            trials, "Drilling", total, console=bar, transient=True, disable=not bar.is_terminal
        ),
        **arguments_of(scoring),
    )
    present(found, inputs.inputs, report, json)

"""The options that evaluate, predict and fit share."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamfuse.cli.options import ScoringOptions
from streamfuse.errors import SettingsError

if TYPE_CHECKING:
    from streamfuse.analysis.metrics.costs import Costs


class TaskName(StrEnum):
    identification = "identification"
    verification = "verification"


def _check_report(path: Path | None) -> Path | None:
    # A wrong suffix is the sign of `--report *.csv`, which would write over the first score file.
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"A report is a web page, so its name must end in .html. Got: {path}.")
    if path and not path.parent.is_dir():
        raise SettingsError(f"Cannot write the report: there is no folder {path.parent}.")
    return path


ReportOption = Annotated[
    Path | None, Option(metavar="FILE.html", callback=_check_report, help="Also write a page with plots.")
]
TaskOption = Annotated[
    TaskName | None,
    Option(
        help="Whether lists hold search results or claims. Default: claims if each probe has one candidate."
    ),
]


@dataclass(frozen=True, kw_only=True)
class CostOptions:
    alpha: Annotated[float | None, Option(help="The weight of FAR in the WER. Default: 0.5.")] = None
    prior: Annotated[
        float | None, Option(help="For the DCF, the chance of a genuine claim. Default: 0.01.")
    ] = None
    cost_fa: Annotated[float | None, Option(help="For the DCF, the cost of a false accept. Default: 1.")] = (
        None
    )
    cost_fr: Annotated[float | None, Option(help="For the DCF, the cost of a false reject. Default: 10.")] = (
        None
    )

    def checked(self) -> "Costs":
        from streamfuse.analysis.metrics.costs import Costs

        return Costs.checked(**asdict(self))


def arguments_of(options: ScoringOptions) -> dict[str, Any]:
    """The same settings, for the Python functions."""
    from streamfuse.scoring.settings import merge_layers

    return {"config": merge_layers(*options.layers()), "model": options.model, "plugins": options.registry}

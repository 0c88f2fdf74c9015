"""`streamfuse fit`: learns from labelled scores, and writes a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from streamfuse.cli import display
from streamfuse.cli.analysis_options import arguments_of
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, ScoringOptions
from streamfuse.errors import SettingsError
from streamfuse.formatting import number, percent, printable

NON_MATED = {"unenrolled": "probes that are not enrolled", "mate_removed": "searches with the mate removed"}


@dataclass(frozen=True, kw_only=True)
class FitOptions(ScoringOptions):
    # Not options here: a model starts from settings, and holds only what decides a fused score.
    model: None = field(default=None, init=False)
    top: None = field(default=None, init=False)
    expected_rejections: None = field(default=None, init=False)
    no_quarantine: bool = field(default=False, init=False)


def fit(
    inputs: InputOptions,
    scoring: FitOptions,
    out: Annotated[Path, Option(metavar="MODEL.json", help="Where to write the model.")],
    fpir: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of searches without a mate that may match. Default: 0.01."),
    ] = None,
    no_threshold: Annotated[bool, Option("--no-threshold", help="Learn no decision threshold.")] = False,
    json: Json = False,
) -> None:
    """Learn fitted methods and a decision threshold from labelled scores, for use with --model."""
    from streamfuse.analysis.training import api

    check_model_path(out)
    settings = scoring.settings()
    if (fpir is not None) + no_threshold + (settings.threshold is not None) > 1:
        raise SettingsError("Give only one of --fpir, --no-threshold and a threshold of your own.")
    source = inputs.open(scoring.registry, settings, searches=True)
    target = None if no_threshold else api.DEFAULT_FPIR if fpir is None else fpir
    model = api.fit(source, fpir=target, **arguments_of(scoring))
    model.save(out)
    if json:
        display.show_json(model)
        return
    if figures := model["training"]["threshold"]:
        _show_threshold(figures)
    display.console().print(printable(f"Wrote {out}. Give it to run or serve with --model."))


def check_model_path(out: Path) -> None:
    from streamfuse.scoring.model import read_model

    if not out.parent.is_dir():
        raise SettingsError(f"Cannot write {out}: there is no folder {out.parent}.")
    if out.is_dir() or (out.exists() and out.stat().st_size):
        try:
            read_model(out)
        except SettingsError as error:
            raise SettingsError(
                f"{out} exists, and is not a model to replace. Choose another --out."
            ) from error


def _show_threshold(figures: dict[str, Any]) -> None:
    screen = display.console()
    screen.print(
        f"Thresholds for an FPIR of {figures['target_fpir'] * 100:g}%, from "
        f"{figures['non_mated_searches']:,} {NON_MATED[figures['non_mated']]}:"
    )
    views = [("all", figures), *((f"without {name}", own) for name, own in figures["without"].items())]
    rows = [
        [
            name,
            number(own["threshold"]),
            *(percent(own[rate], 2) for rate in ("fpir", "fnir")),
        ]
        for name, own in views
    ]
    display.show_table(["Matchers", "Threshold", "FPIR", "FNIR"], rows)
    screen.print("The rates are on the training probes, and for a gallery of this size.")
    screen.print("Pure noise has a leader too. Only the threshold rejects it.")
    if figures["fnir"] == 1:
        screen.print("No mate passes this threshold. Check the labels and --distance, or try other methods.")

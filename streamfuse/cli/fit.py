"""`streamfuse fit`: learns from labelled scores, and writes a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from streamfuse.cli import display
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, ScoringOptions
from streamfuse.errors import SettingsError
from streamfuse.formatting import number, percent, printable

DEFAULT_FPIR = 0.01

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
    from streamfuse.analysis.training import fit_plan
    from streamfuse.analysis.training.labelled import TrainingSet
    from streamfuse.analysis.training.threshold import fit_threshold
    from streamfuse.scoring.model import describe_model, write_model

    _check_flags(out, fpir)
    settings = scoring.settings()
    if (fpir is not None) + no_threshold + (settings.threshold is not None) > 1:
        raise SettingsError("Give only one of --fpir, --no-threshold and a threshold of your own.")
    source = inputs.open(scoring.registry, settings, searches=True)
    plan = fit_plan(settings, source.matchers, scoring.registry, source.batches, source.mates)
    training: dict[str, Any] = {"probes": source.probes, "input": source.fingerprint, "threshold": None}
    if not no_threshold and settings.threshold is None:
        labelled = TrainingSet(source.batches, source.mates)
        plan, training["threshold"] = fit_threshold(plan, labelled, fpir or DEFAULT_FPIR)
    model = describe_model(plan, training)
    write_model(out, model)
    if json:
        display.show_json(model)
        return
    if training["threshold"]:
        _show_threshold(training["threshold"])
    display.console().print(printable(f"Wrote {out}. Give it to run or serve with --model."))


def _check_flags(out: Path, fpir: float | None) -> None:
    from streamfuse.scoring.model import read_model

    if fpir is not None and not 1e-5 <= fpir < 1:
        raise SettingsError(f"--fpir is a share from 0.00001 to below 1, such as 0.01 for 1%, not {fpir:g}.")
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

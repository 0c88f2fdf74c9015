"""The tables and plots of `evaluate`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from streamfuse.analysis.evaluation.evaluate import Evaluation
from streamfuse.analysis.evaluation.notes import notes_on
from streamfuse.analysis.metrics.identification import CONFIDENT
from streamfuse.analysis.report import Figure, Report, Section, Table, plots
from streamfuse.formatting import UNDEFINED, percent

Row = Mapping[str, Any]
Column = Callable[[Row], str]

HEADLINES = {"rank1": "Rank 1", "eer": "EER"}


class EvaluationReport(Report):
    title = "Measured errors"

    def __init__(self, evaluation: Evaluation, refusals: Sequence[str]) -> None:
        figures = evaluation.as_json()
        self.figures = {**figures, "notes": [*notes_on(evaluation, figures), *refusals]}
        systems = {**evaluation.matchers, **evaluation.fusions}
        self._rows = {name: measured.figures for name, measured in systems.items()}
        self._curves = {name: measured.curve for name, measured in systems.items()}

    def sections(self, page: bool) -> Iterator[Section]:
        # On screen only the first table has room for intervals.
        rate = partial(_rate, ranged=page)
        yield self._summary()
        if self.figures["task"] != "verification":
            yield self._searches(rate)
        if any(self._curves.values()) or self._defined("far") or self._defined("frr"):
            yield self._claims(rate)
        if self.figures["fused"]["chimeric"]:
            yield self._chimeric()
        if any(self._curves.values()):
            yield self._distributions()
        yield from plots.correlation_section(list(self.figures["matchers"]), self.figures["correlation"])

    def _summary(self) -> Section:
        headings = {"map": "MAP"} if self.figures["task"] == "retrieval" else {}
        headings |= {**HEADLINES, "error_reduction": "Fewer errors than z-scores"}
        columns: dict[str, Column] = {
            heading: partial(_rate, key, ranged=True)
            for key, heading in headings.items()
            if self._defined(key)
        }
        columns["Failed"] = partial(_rate, "failure_rate")
        if any(row["empty_rate"] for row in self._rows.values()):
            columns["Empty"] = partial(_rate, "empty_rate")
        return Section("Summary", [self._table(columns, "Errors, with 95% intervals")])

    def _searches(self, rate: Callable[..., str]) -> Section:
        fused, retrieval = self.figures["fused"], self.figures["task"] == "retrieval"
        parts: list[str | Table | Figure] = []
        if fused["ranks"]:
            key, heading = ("precision", "P@{rank}") if retrieval else ("cmc", "Rank {rank}")
            title = "Precision at K" if retrieval else "Mate found by each rank"
            parts.append(self._table(self._nested("ranks", heading, partial(rate, key)), title))
            parts.append(plots.cmc_figure({name: row["cmc"] for name, row in self._rows.items()}))
        if self._defined("fpir") or fused["threshold"] is not None:
            columns: dict[str, Column] = {"FNIR": partial(rate, "fnir"), "FPIR": partial(rate, "fpir")}
            columns |= self._nested("fnir_at_fpir", "FNIR at FPIR {target:g}", partial(rate, "fnir"))
            parts.append(self._table(columns, "Open set: at --threshold or with none, then at each FPIR"))
        columns = self._nested("wscore_prediction", "AUC, rank {rank}", lambda row: _fixed(row["auc"], 3))
        for outcome in ("right", "wrong"):
            first = partial(_entry, "wscore_prediction", 0, partial(rate, f"confident_when_{outcome}"))
            columns[f"w >= {CONFIDENT} if {outcome}"] = first
        parts.append(self._table(columns, "How well the top w-score predicts success"))
        parts.append(
            "An AUC of 0.5 is chance and 1 is perfect. A fusion uses the mean of its matchers' top w-scores."
        )
        return Section("Retrieval" if retrieval else "Identification", parts)

    def _claims(self, rate: Callable[..., str]) -> Section:
        columns: dict[str, Column] = {
            key.upper(): partial(rate, key) for key in ("far", "frr", "hter", "wer")
        }
        columns |= {"DCF": lambda row: _fixed(row["dcf"], 4), "Added error": partial(rate, "added_error")}
        parts: list[str | Table | Figure] = [
            self._table(columns, "Verification at a threshold fixed beforehand"),
            "Added error is FAR + FRR at that threshold, less their sum at the EER.",
        ]
        if any(self._curves.values()):
            parts.append(plots.det_figure(self._curves))
        return Section("Verification", parts)

    def _chimeric(self) -> Section:
        rows, figures = [], []
        for fusion in self.figures["fusions"]:
            for key, measure in HEADLINES.items():
                if found := fusion["chimeric"][key]:
                    rates = [percent(found[part], 2) for part in ("true", "mean", "low", "high")]
                    rows.append([fusion["name"], measure, *rates, "yes" if found["within"] else "no"])
                    figures.append(
                        plots.chimeric_figure(fusion["name"], measure, found["true"], found["values"])
                    )
        headings = ["Fusion", "Figure", "True users", "Chimeric mean", "2.5%", "97.5%", "Within"]
        title = f"True users against {self.figures['fused']['chimeric']['rounds']} chimeric sets"
        return Section("Chimeric users", [Table(headings, rows, title, text=2), *figures])

    def _distributions(self) -> Section:
        curves = {name: curve for name, curve in self._curves.items() if curve}
        series = {
            label: [self._rows[name][key] for name in curves]
            for label, key in [("measured", "eer"), ("Gaussian model", "predicted_eer")]
        }
        figures = [plots.distribution_figure(name, curve) for name, curve in curves.items()]
        comparison = (
            "The Gaussian model sees only each class's mean and deviation. It fails where scores are skewed."
        )
        return Section(
            "Score distributions", [*figures, comparison, plots.agreement_figure(list(curves), series)]
        )

    def _defined(self, key: str) -> bool:
        return any(row[key] is not None for row in self._rows.values())

    def _nested(self, key: str, heading: str, column: Column) -> dict[str, Column]:
        """A column for each entry of a list that every system has."""
        entries = enumerate(self.figures["fused"][key])
        return {heading.format(**entry): partial(_entry, key, place, column) for place, entry in entries}

    def _table(self, columns: Mapping[str, Column], title: str) -> Table:
        rows = [[name, *(column(row) for column in columns.values())] for name, row in self._rows.items()]
        return Table(["System", *columns], rows, title)


def _entry(key: str, place: int, column: Column, row: Row) -> str:
    return column(row[key][place])


def _fixed(value: float | None, digits: int) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}f}"


def _rate(key: str, row: Row, ranged: bool = False) -> str:
    ends = row["intervals"].get(key)
    digits = 0 if key == "error_reduction" else 2
    if row[key] is None:
        return UNDEFINED
    spread = f" [{100 * ends[0]:z.{digits}f}, {100 * ends[1]:z.{digits}f}]" if ranged and ends else ""
    return f"{row[key]:z.{digits}%}{spread}"

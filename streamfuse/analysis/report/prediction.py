"""The tables and plots of `predict`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.report import Figure, Report, Section, Table, plots
from streamfuse.analysis.report.settings import settings_section
from streamfuse.analysis.theory.mixture import Density
from streamfuse.analysis.theory.prediction import Forecast, Prediction
from streamfuse.formatting import UNDEFINED, number, percent

Row = Mapping[str, Any]

EERS = {"eer": "Gaussian EER", "mixture_eer": "Mixture EER", "measured_eer": "Measured EER"}
PLOTTED_RULES = ("mean", "weighted_sum")


class PredictionReport(Report):
    title = "Predicted errors"

    def __init__(self, prediction: Prediction, facts: Row, thresholds: Sequence[float], costs: Costs) -> None:
        self._prediction = prediction
        self.figures = {**prediction.as_json(thresholds, costs), **facts, "costs": costs.model_dump()}
        self._rows: list[tuple[str, Row]] = [
            *self.figures["matchers"].items(),
            *self.figures["rules"].items(),
        ]
        self._measured = any(row["measured_eer"] is not None for _, row in self._rows)
        self.figures["notes"] = list(self._notes())

    def sections(self, page: bool) -> Iterator[Section]:
        yield self._errors()
        if len(self.figures["subsets"]) > 1:
            yield self._subsets()
        if tables := list(self._thresholds()):
            yield Section("Thresholds", tables)
        if self._measured:
            yield self._normality()
        yield from plots.correlation_section(list(self.figures["matchers"]), self.figures["correlation"])
        if page and "settings" in self.figures:
            yield settings_section({"How the scores were read": self.figures["settings"]})

    def _errors(self) -> Section:
        tables = [
            self._table(
                heading, [([_marked(name, row)], row) for name, row in self.figures[key].items()], title
            )
            for key, heading, title in [
                ("matchers", ["Matcher"], "Each matcher alone"),
                ("rules", ["Rule"], "Fusion rules"),
            ]
        ]
        shown = [(_marked(name, row), row) for name, row in self._rows if row["eer"] is not None]
        kinds = [("measured", "measured_eer"), ("Gaussian model", "eer"), ("mixture model", "mixture_eer")]
        series = {label: [row[key] for _, row in shown] for label, key in kinds}
        return Section(
            "Equal error rates", [*tables, plots.agreement_figure([name for name, _ in shown], series)]
        )

    def _subsets(self) -> Section:
        rows = [
            (
                [
                    str(len(row["weights"])),
                    ", ".join(f"{name} {own:.3g}" for name, own in row["weights"].items()),
                ],
                row,
            )
            for row in self.figures["subsets"]
        ]
        title = "The best weighted sum of each size, by the Gaussian model"
        return Section("Subsets", [self._table(["Size", "Matchers and weights"], rows, title)])

    def _thresholds(self) -> Iterator[Table]:
        for place, first in enumerate(self._rows[0][1]["thresholds"]):
            rows = [
                [
                    name,
                    kind,
                    *(percent(at[key], 3) for key in ("far", "frr", "hter", "wer")),
                    number(at["dcf"]),
                ]
                for name, row in self._rows
                for kind in ("gaussian", "mixture", "measured")
                if (at := row["thresholds"][place][kind])
            ]
            headings = ["System", "From", "FAR", "FRR", "HTER", "WER", "DCF"]
            yield Table(headings, rows, f"At a threshold of {first['threshold']:g}", text=2)

    def _normality(self) -> Section:
        rows = [
            [name, _verdict(check["genuine"]), _verdict(check["impostor"]), _suggestion(check["suggestion"])]
            for name, row in self.figures["matchers"].items()
            if (check := row["normality"])
        ]
        title = "Gaussian, by Lilliefors at 5%?"
        rules = {f"{name} rule": self._prediction.rules[name] for name in PLOTTED_RULES}
        systems = {**self._prediction.matchers, **rules}
        figures = [figure for name, forecast in systems.items() for figure in _distribution(name, forecast)]
        curves = {name: forecast.measured for name, forecast in systems.items()}
        table = Table(["Matcher", "Genuine", "Impostor", "Try"], rows, title, text=4)
        return Section("The fit", [table, *figures, "The measured trade-off:", plots.det_figure(curves)])

    def _table(self, headings: list[str], rows: Sequence[tuple[list[str], Row]], title: str) -> Table:
        keys = list(EERS) if self._measured else ["eer"]
        cells = [
            [
                *own,
                number(row["f_ratio"]),
                *(percent(row[key], 3) for key in keys),
                number(row["eer_threshold"]),
            ]
            for own, row in rows
        ]
        return Table(
            [*headings, "F-ratio", *(EERS[key] for key in keys), "Gaussian threshold"],
            cells,
            title,
            len(headings),
        )

    def _notes(self) -> Iterator[str]:
        figures = self.figures
        yield f"Normalizer: {figures['normalizer'] or 'none, raw scores'}."
        if figures["distances"]:
            yield "Distances are negated, in weights, thresholds and plots too."
        reasons: dict[str, list[str]] = {}
        for name, row in self._rows:
            if row["reason"]:
                reasons.setdefault(row["reason"], []).append(name)
        yield from (f"No prediction for {', '.join(names)}. {reason}" for reason, names in reasons.items())
        if figures["rules"]["min"].get("alike") is False:
            yield (
                "* The model of min, max and median is for independent matchers with one distribution, and "
                "these are not. Do not rely on it. --normalizer fnorm may bring them nearer."
            )
        if figures["subsets"]:
            yield "A quadratic of Gaussian scores is skewed, so its Gaussian EER is only a rough guide."
        if figures["subsets"] and len(figures["subsets"]) % 2 == 0:
            yield "Of two middle scores, the median here takes the lower."
        if figures["rules"]["product"]["genuine"] and figures["rules"]["product"]["thresholds"]:
            yield "For the products, a threshold applies to the logarithm."
        if not figures["exhaustive"]:
            yield "There are too many subsets to try all, so each size was grown from the best of the last."
        if counts := figures["components"]:
            yield "The mixtures have {genuine} genuine and {impostor} impostor components.".format(**counts)
        if self._measured:
            yield "Weights are fitted to the scores they are measured on. Only evaluate holds people out."
        else:
            yield "An output directory keeps only moments. Mixtures and measured errors need the score files."


def _distribution(name: str, forecast: Forecast) -> Iterator[Figure]:
    if forecast.measured and forecast.normals:
        models = {"Gaussian": [Density.of(normal) for normal in forecast.normals]}
        if forecast.mixtures:
            models["mixture"] = list(forecast.mixtures)
        yield plots.distribution_figure(name, forecast.measured, models)


def _marked(name: str, row: Row) -> str:
    return name if row.get("alike", True) else f"{name} *"


def _verdict(check: Row) -> str:
    if check["statistic"] is None:
        return UNDEFINED
    return f"{'yes' if check['gaussian'] else 'no'} ({check['statistic']:.3f})"


def _suggestion(found: Row | None) -> str:
    return f"--normalizer {found['normalizer']} ({found['after']:.3f})" if found else UNDEFINED

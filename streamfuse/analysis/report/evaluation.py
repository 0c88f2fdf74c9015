"""The tables and plots of `evaluate`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from streamfuse.analysis.metrics.curve import Curve
from streamfuse.analysis.metrics.identification import CONFIDENT
from streamfuse.analysis.report import Figure, Report, Section, Table, plots
from streamfuse.analysis.report.settings import settings_section
from streamfuse.formatting import UNDEFINED, percent

Row = Mapping[str, Any]
Column = Callable[[Row], str]

HEADLINES = {"rank1": "Rank 1", "eer": "EER"}
CMC_TABLE = ("cmc", "Rank {rank}", "Mate found by each rank")
RETRIEVAL_TABLES = [
    ("precision", "P@{rank}", "Precision at K"),
    ("recall", "R@{rank}", "Recall at K"),
    ("ndcg", "nDCG@{rank}", "nDCG at K"),
]


class EvaluationReport(Report):
    title = "Measured errors"

    def __init__(self, figures: dict[str, Any], curves: Mapping[str, Curve | None]) -> None:
        self.figures, self._curves = figures, curves
        self._rows = {**figures["matchers"], **{fusion["name"]: fusion for fusion in figures["fusions"]}}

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
        if page:
            yield settings_section({own["name"]: own["settings"] for own in self.figures["fusions"]})

    def _summary(self) -> Section:
        retrieval, unanswered = self.figures["task"] == "retrieval", self.figures["unanswered"]
        headings = {"map": "MAP"} if retrieval else {}
        headings |= {"map_all": "MAP, all judged"} if unanswered else {}
        headings |= {"reid_map": "Re-id mAP", **HEADLINES}
        headings |= {"mrr": "MRR"} if retrieval else {"error_reduction": "Fewer errors than z-scores"}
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
            for key, heading, title in RETRIEVAL_TABLES if retrieval else [CMC_TABLE]:
                parts.append(self._table(self._nested("ranks", heading, partial(rate, key)), title))
            parts.append(self._cmc())
        if self._defined("fpir") or fused["threshold"] is not None:
            parts.append(self._open_set(rate))
        columns = self._nested("wscore_prediction", "AUC, rank {rank}", lambda row: _fixed(row["auc"], 3))
        for outcome in ("right", "wrong"):
            first = partial(_entry, "wscore_prediction", 0, partial(rate, f"confident_when_{outcome}"))
            columns[f"w >= {CONFIDENT} if {outcome}"] = first
        parts.append(self._table(columns, "How well the top w-score predicts success"))
        parts.append(
            "An AUC of 0.5 is chance and 1 is perfect. A fusion uses the mean of its matchers' top w-scores."
        )
        return Section("Retrieval" if retrieval else "Identification", parts)

    def _cmc(self) -> Figure:
        return plots.cmc_figure({name: row["cmc"] for name, row in self._rows.items()})

    def _open_set(self, rate: Callable[..., str]) -> Table:
        rows = []
        for name, row in self._rows.items():
            given = self.figures["fused"]["settings"]["threshold"] if "settings" in row else None
            rows.append(
                [
                    name,
                    "no rejection" if given is None else "the setting",
                    _exact(given),
                    rate("fpir", row),
                    rate("fnir", row),
                ]
            )
            for at in row["fnir_at_fpir"]:
                if at["fnir"] is not None:
                    target = f"FPIR {at['target']:g}"
                    rows.append([name, target, _exact(at["threshold"]), rate("fpir", at), rate("fnir", at)])
        return Table(["System", "Chosen for", "Threshold", "FPIR", "FNIR"], rows, "Open set", text=2)

    def _claims(self, rate: Callable[..., str]) -> Section:
        columns: dict[str, Column] = {"Threshold": _fixed_threshold}
        columns |= {key.upper(): partial(rate, key) for key in ("far", "frr", "hter", "wer")}
        columns |= {"DCF": lambda row: _fixed(row["dcf"], 4), "Added error": partial(rate, "added_error")}
        columns["EER threshold"] = lambda row: _exact(row["eer_threshold"])
        parts: list[str | Table | Figure] = [
            self._table(columns, "Verification at a threshold fixed beforehand"),
            "Added error is FAR + FRR at that threshold, less their sum at the EER. 'Per half' means that "
            "each half of the people was judged at the EER threshold of the other.",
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


def _exact(threshold: float | None) -> str:
    """Rounded, it could fall on the other side of many equal scores."""
    return UNDEFINED if threshold is None else repr(threshold).removesuffix(".0")


def _fixed_threshold(row: Row) -> str:
    return "per half" if row["threshold"] is None and row["hter"] is not None else _exact(row["threshold"])


def _fixed(value: float | None, digits: int) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}f}"


def _rate(key: str, row: Row, ranged: bool = False) -> str:
    ends = row["intervals"].get(key)
    digits = 0 if key == "error_reduction" else 2
    if row[key] is None:
        return UNDEFINED
    spread = f" [{100 * ends[0]:z.{digits}f}, {100 * ends[1]:z.{digits}f}]" if ranged and ends else ""
    return f"{row[key]:z.{digits}%}{spread}"

"""The closing table: each matcher beside the fusion."""

from collections.abc import Callable
from typing import Any

from streamfuse.cli.display import show_table
from streamfuse.formatting import UNDEFINED, number, percent

Figures = dict[str, Any]


def show_summary(summary: Figures) -> None:
    labelled = summary["labelled"]
    matchers = summary["matchers"]
    alerted = {alert["matcher"]: alert["rule"] for alert in summary["open_alerts"]}

    def errors(figures: Figures) -> str:
        return UNDEFINED if figures["rank1"] is None else number(round((1 - figures["rank1"]) * labelled))

    accuracy: dict[str, Callable[[Figures], str]] = (
        {"rank-1": lambda figures: percent(figures["rank1"]), "errors": errors} if labelled else {}
    )
    own: dict[str, Callable[[Figures], str]] = {
        "estimated rank-1": _estimate,
        "no answer": lambda figures: number(figures["failures"] + figures["empty"] + figures["late"]),
        "mean": lambda figures: number(figures["mean"]),
        "std": lambda figures: number(figures["std"]),
    }
    if all(figures["estimated_rank1"] is None for figures in matchers.values()):
        del own["estimated rank-1"]
    rows = [
        [
            name,
            _state(figures, alerted.get(name)),
            *(cell(figures) for cell in (accuracy | own).values()),
        ]
        for name, figures in matchers.items()
    ]
    if labelled:
        rows.append(["fused", alerted.get(None, "ok"), *(cell(summary) for cell in accuracy.values())])
    probes = "1 probe" if summary["probes"] == 1 else f"{summary['probes']:,} probes"
    title = f"{probes}, {labelled:,} with a known mate" if labelled else f"{probes}, none labelled"
    show_table(["matcher", "state", *accuracy, *own], rows, title, text=2)


def _state(figures: Figures, rule: str | None) -> str:
    if figures["mode"] != "active":
        return ", ".join(filter(None, (figures["mode"], rule)))
    return "quarantined" if figures["quarantined"] else rule or "ok"


def _estimate(figures: Figures) -> str:
    if figures["estimated_rank1"] is None:
        return UNDEFINED
    low, high = figures["estimated_rank1_interval"]
    return f"{percent(figures['estimated_rank1'])} ({low * 100:.0f}-{percent(high, 0)})"

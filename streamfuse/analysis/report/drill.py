"""A drill's figures, tables and plots."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamfuse.analysis.drill import CONFLICT, NAMING, Drill
from streamfuse.analysis.report import Figure, Report, Section, Table
from streamfuse.formatting import UNDEFINED, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Trial = dict[str, Any]

ERRORS = {
    "without_quarantine": "left in",
    "with_quarantine": "quarantined",
    "without_matcher": "others alone",
}


class DrillReport(Report):
    title = "Fault drill"

    def __init__(self, drill: Drill, trials: list[Trial]) -> None:
        self._trials = trials
        self.figures: dict[str, Any] = {
            "probes": drill.probes,
            "labelled": drill.labelled,
            "healthy": drill.healthy(),
            "false_alarms": sum(len(trial["false_alarms"]) for trial in trials),
            "trials": trials,
        }
        self.figures["notes"] = list(self._notes(drill))

    def sections(self, page: bool) -> Iterator[Section]:
        headings = ["matcher", "fault", "named as", "after", "back after"]
        headings += [f"errors: {label}" if n == 0 else label for n, label in enumerate(ERRORS.values())]
        title = f"Each fault lasts {self.figures['probes']:,} probes"
        yield Section(title, [Table(headings, [_row(trial) for trial in self._trials], text=3)])
        if page:
            names = dict.fromkeys(trial["matcher"] for trial in self._trials)
            plots = [
                Figure(
                    f"When {name} breaks", partial(_draw, [t for t in self._trials if t["matcher"] == name])
                )
                for name in names
            ]
            yield Section("Errors during each fault", plots)

    def _notes(self, drill: Drill) -> Iterator[str]:
        healthy = self.figures["healthy"]
        named = [trial for trial in self._trials if trial["alert"] == NAMING]
        slowest = f", the slowest after {max(trial['delay'] for trial in named):,} probes" if named else ""
        yield f"{len(named)} of {len(self._trials)} faults were named{slowest}. The rules saw no labels."
        yield f"False alarms against another matcher: {self.figures['false_alarms']}."
        for trial in self._trials:
            if trial["false_alarms"]:
                others = ", ".join(trial["false_alarms"])
                yield f"With {trial['matcher']} {trial['fault']}, the blame also fell on {others}."
        fired = [alert for alert in healthy["alerts"] if alert["state"] == "firing"]
        yield f"Alerts on the input as it is: {len(fired)}."
        for alert in fired:
            yield f"{alert['rule']} at probe {alert['sequence']:,}: {alert['message']}"
        if drill.labelled:
            yield f"Errors on the input as it is: {healthy['errors']:,} of {drill.labelled:,} labelled."
        else:
            yield "No probe has a label, so an error is an answer that differs from the healthy fusion's."
        if drill.distinct < drill.probes:
            yield f"The input's {drill.distinct:,} probes were repeated to make {drill.probes:,}."


def _row(trial: Trial) -> list[str]:
    verdict = "a conflict" if trial["alert"] == CONFLICT else trial["cause"] or "not noticed"
    back = "not yet" if trial["return_delay"] is None else number(trial["return_delay"])
    errors = (number(trial["errors"][key]) for key in ERRORS)
    delays = (number(trial["delay"]), back if trial["alert"] else UNDEFINED)
    return [trial["matcher"], trial["fault"], verdict, *delays, *errors]


def _draw(trials: list[Trial], axes: "Axes") -> None:
    places = np.arange(len(trials))
    for offset, (key, label) in enumerate(ERRORS.items()):
        bars = axes.bar(places + 0.27 * (offset - 1), [trial["errors"][key] or 0 for trial in trials], 0.27)
        bars[0].set_label(label)
    axes.set_xticks(places, [trial["fault"] for trial in trials])
    axes.set_ylabel("rank-1 errors")

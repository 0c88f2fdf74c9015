"""A drill's figures, tables and plots."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from streamfuse.analysis.drill import DecayDrill, Drill
from streamfuse.analysis.drill.base import CONFLICT, NAMING, BaseDrill, Trial
from streamfuse.analysis.report import Figure, Report, Section, Table
from streamfuse.formatting import UNDEFINED, number, percent
from streamfuse.monitor.kernels.repeats import LONG_MEMORY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ERRORS = {
    "without_quarantine": "left in",
    "with_quarantine": "quarantined",
    "without_matcher": "others alone",
}
RANK1 = {"healthy": "healthy", "at_alert": "at the first alert"}


class DrillReport(Report):
    """What both kinds of drill report."""

    def __init__(self, drill: BaseDrill, trials: list[Trial], notes: Iterator[str]) -> None:
        self._trials, segment = trials, drill.sample.segment
        self._of_segment = "" if segment is None else f" of {drill.plan.by} {segment}"
        self.figures: dict[str, Any] = {
            "probes": drill.probes,
            "labelled": drill.labelled,
            "segment": segment,
            "healthy": drill.healthy(),
            "false_alarms": sum(len(trial["false_alarms"]) for trial in trials),
            "trials": trials,
        }
        self.figures["notes"] = [*notes, *self._segment_notes(), *self._notes(drill)]

    def _segment_sections(self) -> Iterator[Section]:
        if self._of_segment:
            headings = ["matcher", "fault", "alert for", "other segments named", "their answers changed"]
            rows = [
                [
                    trial["matcher"],
                    trial["fault"],
                    (trial["segment"] or "the whole stream") if trial["alert"] else UNDEFINED,
                    ", ".join(trial["other_segments"]["named"]) or "none",
                    number(trial["other_segments"]["answers_changed"]),
                ]
                for trial in self._trials
            ]
            yield Section("Segments", [Table(headings, rows, text=4)])

    def _segment_notes(self) -> Iterator[str]:
        if self._of_segment:
            named = sum(trial["segment"] == self.figures["segment"] for trial in self._trials)
            others = [trial["other_segments"] for trial in self._trials]
            yield (
                f"The alert named the segment in {named} of {len(others)} trials. Other segments were named "
                f"in {sum(bool(own['named']) for own in others)}, and had answers changed in "
                f"{sum(bool(own['answers_changed']) for own in others)}."
            )
            if rules := sorted({rule for own in others for rule in own["whole_stream_alerts"]}):
                count = sum(bool(own["whole_stream_alerts"]) for own in others)
                yield f"Trials with an alert for the whole stream: {count} ({', '.join(rules)})."

    def _notes(self, drill: BaseDrill) -> Iterator[str]:
        yield f"False alarms against another matcher: {self.figures['false_alarms']}."
        for trial in self._trials:
            if trial["false_alarms"]:
                others = ", ".join(trial["false_alarms"])
                yield f"With {trial['matcher']} {trial['fault']}, the blame also fell on {others}."
        fired = [alert for alert in self.figures["healthy"]["alerts"] if alert["state"] == "firing"]
        yield f"Alerts on the input as it is: {len(fired)}."
        for alert in fired:
            yield f"{alert['rule']} at probe {alert['sequence']:,}: {alert['message']}"
        distinct = drill.sample.distinct
        if distinct < drill.probes:
            yield f"The input's {distinct:,} probes{self._of_segment} were repeated to make {drill.probes:,}."


class FaultReport(DrillReport):
    title = "Fault drill"

    def __init__(self, drill: Drill, trials: list[Trial]) -> None:
        self._errors = "errors at the threshold" if drill.decides else "rank-1 errors"
        super().__init__(drill, trials, self._findings(drill))

    def sections(self, page: bool) -> Iterator[Section]:
        headings = ["matcher", "fault", "named as", "probes to name", "probes to return"]
        headings += [f"errors: {label}" if n == 0 else label for n, label in enumerate(ERRORS.values())]
        table = Table([*headings, "corrected"], [_row(trial) for trial in self._trials], text=3)
        yield Section(f"Each fault lasts {self.figures['probes']:,} probes{self._of_segment}", [table])
        if page:
            yield from self._segment_sections()
            plots, most = [], max(own or 1 for trial in self._trials for own in trial["errors"].values())
            for name in dict.fromkeys(trial["matcher"] for trial in self._trials):
                groups = {own["fault"]: own["errors"] for own in self._trials if own["matcher"] == name}
                plots.append(
                    Figure(f"When {name} breaks", partial(_draw, groups, ERRORS, self._errors, most))
                )
            yield Section("Errors during each fault", plots)

    def _findings(self, drill: Drill) -> Iterator[str]:
        named = [trial for trial in self._trials if trial["alert"] == NAMING]
        slowest = f", the slowest after {max(trial['delay'] for trial in named):,} probes" if named else ""
        yield f"{len(named)} of {len(self._trials)} faults were named{slowest}. The rules saw no labels."
        spoiled, corrected, harmed = (
            sum(trial["corrections"][key] for trial in self._trials)
            for key in ("spoiled", "corrected", "harmed")
        )
        yield (
            f"Answers that a fault made wrong before it was named: {spoiled:,}, of which {corrected:,} were "
            f"corrected. Right answers that a correction made wrong: {harmed:,}."
        )
        if drill.labelled:
            errors = self.figures["healthy"]["errors"]
            yield f"Errors on the input as it is: {errors:,} of {drill.labelled:,} labelled."
            if drill.decides:
                yield "An error is a wrong match, or no match for an enrolled probe."
        else:
            yield "No probe has a label, so an error is an answer that differs from the healthy fusion's."


class DecayReport(DrillReport):
    title = "Decay drill"

    def __init__(self, drill: DecayDrill, trials: list[Trial]) -> None:
        super().__init__(drill, trials, self._findings(drill))
        self.figures["slide"] = drill.slide

    def sections(self, page: bool) -> Iterator[Section]:
        headings = ["matcher", "first alert", "probes to alert", "rank-1: healthy", "at the alert"]
        rows = [
            [
                trial["matcher"],
                trial["alert"] or "not noticed",
                number(trial["delay"]),
                *(percent(trial["rank1"][key]) for key in RANK1),
            ]
            for trial in self._trials
        ]
        title = f"Each matcher loses its mates over {self.figures['slide']:,} probes{self._of_segment}"
        yield Section(title, [Table(headings, rows, text=2)])
        if page:
            yield from self._segment_sections()
            groups = {trial["matcher"]: trial["rank1"] for trial in self._trials}
            plot = Figure("How far each matcher had fallen", partial(_draw, groups, RANK1, "rank-1", 1.0))
            yield Section("Rank-1 at the first alert", [plot])

    def _findings(self, drill: DecayDrill) -> Iterator[str]:
        noticed = sum(bool(trial["alert"]) for trial in self._trials)
        yield f"{noticed} of {len(self._trials)} decays were noticed. The rules saw no labels."
        if drill.sample.distinct <= LONG_MEMORY:
            yield "The rule discounts people who return as soon as these do. Give it more probes."
        if not drill.labelled:
            yield "No probe has a label, so rank-1 is how often a matcher leads with the fusion's answer."


def _row(trial: Trial) -> list[str]:
    verdict = "a conflict" if trial["alert"] == CONFLICT else trial["cause"] or "not noticed"
    back = {None: "not yet", 0: "too early"}.get(trial["return_delay"]) or number(trial["return_delay"])
    errors = (number(trial["errors"][key]) for key in ERRORS)
    delays = (number(trial["delay"]), back if trial["alert"] else UNDEFINED)
    own = trial["corrections"]
    corrected = f"{own['corrected']:,} of {own['spoiled']:,}" if own["spoiled"] else UNDEFINED
    return [trial["matcher"], trial["fault"], verdict, *delays, *errors, corrected]


def _draw(
    groups: Mapping[str, Mapping[str, Any]], series: Mapping[str, str], unit: str, top: float, axes: "Axes"
) -> None:
    """An undefined figure has no bar, and a zero has its number, so that the two look different."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    counts = isinstance(top, int)

    def shown(value: float, _: object = None) -> str:
        return number(round(value)) if counts else percent(value, 0)

    width = 0.8 / len(series)
    for offset, (key, label) in enumerate(series.items()):
        if heights := {n: own[key] for n, own in enumerate(groups.values()) if own[key] is not None}:
            places = [n + width * (offset - (len(series) - 1) / 2) for n in heights]
            bars = axes.bar(places, list(heights.values()), width, color=f"C{offset}")
            bars[0].set_label(label)
            axes.bar_label(bars, list(map(shown, heights.values())), fontsize=7)
    axes.set_xticks(range(len(groups)), list(groups))
    axes.set(ylabel=unit, ylim=(0, 1.05 * top))
    axes.yaxis.set(major_locator=MaxNLocator(6, integer=counts), major_formatter=FuncFormatter(shown))
    axes.grid(visible=False, axis="x")

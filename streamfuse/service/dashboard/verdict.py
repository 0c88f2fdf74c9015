"""Whether all is well, in the words at the top of the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from streamfuse.plugin import Notice
from streamfuse.service.dashboard.samples import Sample
from streamfuse.service.dashboard.series import lately
from streamfuse.service.stream import Delivery

QUIET_SECONDS = 60

TITLES = {
    "system_error": "Sure answers are not matching",
    "matcher_conflict": "The matchers contradict each other",
    "bad_messages": "Messages were set aside",
    "match_rate": "The match rate has jumped",
    "unanswered_probes": "Probes are getting no answer",
}
CONDITIONS = {
    "score_drift": "drifting",
    "matcher_conflict": "in conflict",
    "matcher_decay": "getting worse",
    "missing_answers": "missing probes",
}


@dataclass(frozen=True)
class Problem:
    level: str
    title: str
    message: str
    next_step: str | None = None
    rule: str | None = None
    time: float | None = None
    sequence: int | None = None


def condition(notice: Notice) -> str:
    """What an alert says of its matcher, to follow "is"."""
    if notice.rule == "matcher_failure":
        return str(notice.figures.get("cause", "failing"))
    return CONDITIONS.get(notice.rule, "flagged")


def where(notice: Notice) -> str:
    return "" if notice.segment is None else f" in {notice.segment}"


def alert_problem(notice: Notice) -> Problem:
    named = notice.matcher is not None
    step = str(notice.figures.get("next_step") or "")
    message = notice.message.replace(step, "").strip()
    if notice.rule == "score_drift":
        step += f" To accept it: POST /v1/matchers/{quote(notice.matcher or '', safe='')}/accept"
    title = f"{notice.matcher} is {condition(notice)}" if named else TITLES.get(notice.rule, notice.rule)
    return Problem(
        notice.severity,
        title + where(notice),
        message,
        step or None,
        notice.rule,
        notice.time.timestamp(),
        notice.sequence,
    )


def service_problems(
    unready: str | None, deadline: float, samples: Sequence[Sample], workers: Sequence[Delivery]
) -> Iterator[Problem]:
    if unready:
        yield Problem("critical", "New probes are refused", unready, "See the service's log.")
    patience = deadline + QUIET_SECONDS
    wait = lately(samples, patience)
    waiting = all(sample.pending for sample in samples if sample.number >= wait.start.number)
    if waiting and not wait.probes:
        message = f"{wait.end.pending:,} probes wait, and none has been answered for {patience:g} seconds."
        yield Problem("critical", "Scoring has stalled", message, "Check the Ray workers and the disk.")
    minute = lately(samples, QUIET_SECONDS)
    if refused := minute.end.refused - minute.start.refused:
        message = f"{refused:,} in the last minute: malformed, or more than the service could take."
        step = "Each client was told why. /v1/summary counts them by status, under traffic."
        yield Problem("warning", "Requests were refused", message, step)
    for worker in workers:
        if error := worker.error:
            step = f"Check its receiver. What it has not delivered is kept: {worker.backlog:,} so far."
            yield Problem("warning", f"The {worker.kind} {worker.name} cannot deliver", error, step)


def source_problems(sources: Mapping[str, Any]) -> Iterator[Problem]:
    for name, own in sources.items():
        if own["error"]:
            step = "Check its broker. Every source waits meanwhile, and reading goes on where it stopped."
            yield Problem("critical", f"The source {name} cannot be read", own["error"], step)


def verdict(problems: Sequence[Problem], summary: Mapping[str, Any], quiet: bool) -> dict[str, Any]:
    problems = sorted(problems, key=lambda problem: problem.level != "critical")
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        level = problems[0].level
        headline = f"{'Failing' if level == 'critical' else 'Warning'}: {problems[0].title}{more}"
    elif quiet:
        level = "idle"
        headline = (
            "Idle: no probes in the last minute" if summary["probes"] else "Waiting for the first probe"
        )
    else:
        level, headline = "healthy", "Healthy: no open alerts"
    return {
        "level": level,
        "headline": headline,
        "detail": " ".join(_facts(summary, quiet and bool(problems))),
        "problems": [asdict(problem) for problem in problems],
    }


def _facts(summary: Mapping[str, Any], quiet: bool) -> Iterator[str]:
    matchers = {name: own for name, own in summary["matchers"].items() if own["mode"] == "active"}
    out = [name for name, own in matchers.items() if own["quarantined"]]
    if not summary["probes"]:
        yield "Send scores to POST /v1/probes, or over Arrow Flight."
    elif out:
        yield f"Answers rest on {len(matchers) - len(out)} of {len(matchers)} matchers."
        yield f"In quarantine: {', '.join(out)}."
    elif segments := sum(
        any(own["matchers"][name]["quarantined"] for name in matchers) for own in summary["segments"].values()
    ):
        yield f"A matcher is in quarantine in {segments:,} of {len(summary['segments']):,} segments."
    else:
        yield "No matcher is in quarantine."
    for mode, heading in (("shadow", "In shadow"), ("off", "Retired")):
        if names := [name for name, own in summary["matchers"].items() if own["mode"] == mode]:
            yield f"{heading}: {', '.join(names)}."
    if summary["rank1"] is not None:
        yield f"Fused rank-1 so far is {summary['rank1']:.1%}."
    if quiet:
        yield "No probe was answered in the last minute."

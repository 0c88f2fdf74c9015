"""Whether all is well, in the words at the top of the page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.dashboard.samples import Sample
from streamfuse.service.dashboard.series import lately
from streamfuse.service.dashboard.wording import ACCEPTING, advice, title
from streamfuse.service.incidents.incident import Episode, Incident
from streamfuse.service.stream import Delivery

QUIET_SECONDS = 60
SHOWN_PROBLEMS = 5


@dataclass(frozen=True)
class Problem:
    level: str
    title: str
    message: str
    next_step: str | None = None
    incident: int | None = None
    time: str | None = None
    acceptable: str | None = None  # the matcher whose acceptance would end it


def alert_problems(incidents: Sequence[Incident]) -> Iterator[Problem]:
    """One for each cause of an open incident, however many sites have it."""
    for incident in incidents:
        by_cause = defaultdict(list)
        for episode in sorted(incident.firing, key=lambda episode: episode.alert["id"]):
            by_cause[str(episode.alert["figures"].get("cause"))].append(episode)
        yield from map(_problem, by_cause.values())


def _problem(episodes: Sequence[Episode]) -> Problem:
    alert = min(episodes, key=lambda episode: episode.segment is not None).alert
    return Problem(
        severity(alert),
        title(alert, [episode.segment for episode in episodes]),
        **advice(alert),
        incident=episodes[0].incident,
        time=min(episode.fired.time for episode in episodes).isoformat(),
        acceptable=alert["matcher"] if alert["rule"] in ACCEPTING else None,
    )


def partition_problems(partitions: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
    for own in partitions:
        if not own["ready"]:
            step = "See the service's log and the Ray cluster. Its figures here are the last that were known."
            yield Problem("critical", f"Partition {own['partition']} is away", own["reason"] or "", step)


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
    if (refused := minute.end.refused - minute.start.refused) > 0:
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
        "problems": [asdict(problem) for problem in problems[:SHOWN_PROBLEMS]],
        "unshown": len(problems[SHOWN_PROBLEMS:]),
    }


def _facts(summary: Mapping[str, Any], quiet: bool) -> Iterator[str]:
    yield _basis(summary) if summary["probes"] else "Send scores to POST /v1/probes, or over Arrow Flight."
    for mode, heading in (("shadow", "In shadow"), ("off", "Retired")):
        if names := [name for name, own in summary["matchers"].items() if own["mode"] == mode]:
            yield f"{heading}: {', '.join(names)}."
    if summary["rank1"] is not None:
        yield f"Fused rank-1 so far is {summary['rank1']:.1%}."
    if quiet:
        yield "No probe was answered in the last minute."


def _basis(summary: Mapping[str, Any]) -> str:
    """What answers rest on. A broken matcher can stay in the fusion: as the last, or by the settings."""
    active = {name: own for name, own in summary["matchers"].items() if own["mode"] == "active"}
    out = [name for name, own in active.items() if own["quarantined"]]
    broken = {
        alert["matcher"]: alert["figures"].get("cause")
        for alert in summary["open_alerts"]
        if alert["rule"] == "matcher_failure" and alert["segment"] is None
    }
    answering = [name for name in active if name not in out and broken.get(name) != "silent"]
    if not answering:
        return "No matcher that counts is answering, so probes get no answer."
    facts = []
    if len(answering) < len(active):
        facts.append(f"Answers rest on {len(answering)} of {len(active)} matchers.")
    if suspect := [name for name in answering if name in broken]:
        facts.append(f"Broken, but still counted: {', '.join(suspect)}.")
    sites = summary["segments"].values()
    if out:
        facts.append(f"In quarantine: {', '.join(out)}.")
    elif some := sum(any(own["matchers"][name]["quarantined"] for name in active) for own in sites):
        facts.append(f"A matcher is in quarantine at {some:,} of {len(sites):,} sites.")
    return " ".join(facts) or "No matcher is in quarantine."

"""What every view is made from, read once for each request."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.dashboard import verdict
from streamfuse.service.dashboard.samples import Sample, SampleBuffer
from streamfuse.service.dashboard.series import lately
from streamfuse.service.dashboard.wording import concerned, condition, where, worst
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.incidents.log import IncidentLog
from streamfuse.service.stream import AnyStream, Delivery, Json


@dataclass(frozen=True)
class Situation:
    stream: AnyStream
    log: IncidentLog
    buffer: SampleBuffer
    summary: Json
    samples: Sequence[Sample]
    incidents: Sequence[Incident]
    deliveries: Sequence[Delivery]

    @staticmethod
    def read(stream: AnyStream, log: IncidentLog, buffer: SampleBuffer) -> "Situation":
        summary, deliveries = stream.summary(), stream.deliveries()
        return Situation(stream, log, buffer, summary, buffer.samples(summary), log.incidents(), deliveries)

    @property
    def quiet(self) -> bool:
        return not lately(self.samples, verdict.QUIET_SECONDS).probes

    def verdict(self) -> Json:
        stream, summary = self.stream, self.summary
        away = list(verdict.partition_problems(summary.get("partitions", ())))
        unready = None if away else stream.unready  # it would say the same again
        problems = [
            *away,
            *verdict.service_problems(unready, stream.limits.deadline, self.samples, self.deliveries),
            *verdict.source_problems(summary["traffic"]["sources"]),
            *verdict.alert_problems(self.incidents),
        ]
        if outage := self.log.outage:
            step = "See the service's log. The incidents here are the last that were known."
            problems.append(verdict.Problem("warning", "New alerts cannot be read", outage, step))
        return verdict.verdict(problems, summary, self.quiet)

    def standing(self, name: str) -> Json:
        """How a matcher is doing: a `level`, a `state` and, if it is named in an alert, a `note`."""
        alerts, own = self.summary["open_alerts"], self.summary["matchers"][name]
        if (alert := worst(alerts, name)) is None:
            level = "idle" if self.quiet or own["mode"] == "off" or own["quarantined"] else "healthy"
            state = "Retired" if own["mode"] == "off" else "Taken out" if own["quarantined"] else None
            return {"name": name, "level": level, "state": state or level.capitalize(), "note": ""}
        alike = [
            each["segment"] for each in alerts if each["rule"] == alert["rule"] and name in concerned(each)
        ]
        there = self.summary["segments"].get(alert["segment"], self.summary)["matchers"][name]
        return {
            "name": name,
            "level": severity(alert),
            "state": condition(alert).capitalize() + where(alike),
            "note": ("in quarantine" if there["quarantined"] else "still in the fusion")
            + ("" if None in alike else " there"),
        }

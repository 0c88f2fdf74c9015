"""Every metric. Labels hold names of matchers, segments, rules and notifiers, and never an id."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate, islice
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from streamfuse.monitor.alerts import identity
from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.metrics.selection import scored_matchers, telling_windows
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.stream import AnyStream

Summary = Mapping[str, Any]

VERSION = version("streamfuse")
# Listed from the start, because Prometheus cannot see a counter's first rise from nothing.
REFUSALS = ("400", "401", "403", "409", "413", "422", "429", "500", "503")
# The first segments to appear have series of their own, as many as give this many pairs with a matcher.
SEGMENT_PAIRS = 400
STATUSES = {"answered": "answered", "empty": "empty", "failed": "failures", "late": "late"}


def family(name: str, text: str, values: Any, *labels: str) -> Metric:
    """A counter if the name ends in _total, or else a gauge. An undefined value is left out.

    With labels, `values` maps their values to numbers: a tuple of them, if there are several labels.
    """
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"streamfuse_{name}", text, labels=labels)
    for key, value in (values if labels else {(): values}).items():
        if value is not None:
            metric.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return metric


def of_stream(summary: Summary, name: str) -> Iterator[Metric]:
    yield family("probes_total", "Probes committed in the stream's life.", summary["probes"])
    yield family("labelled_probes", "Probes whose mate is known.", summary["labelled"])
    yield family("rank1_ratio", "Fused rank-1 accuracy on labelled probes.", summary["rank1"])
    alerts = summary["open_alerts"]
    yield family("alerts_open", "Alerts that are firing.", len(alerts))
    firing = {(name, *(part or "" for part in identity(alert)), severity(alert)): 1 for alert in alerts}
    labels = "stream", "rule", "matcher", "segment", "key", "severity"
    yield family("alert_firing", "1 for each open alert.", firing, *labels)
    yield family("plan_version", "The version of the plan in force.", summary["plan"])
    windows = telling_windows(summary)
    shares = {basis: window["share"] for basis, window in windows.items()}
    yield family("possible_match_ratio", "The share that system_error watches.", shares, "basis")
    limits = {basis: window["threshold"] for basis, window in windows.items()}
    yield family("possible_match_threshold_ratio", "The share at which system_error fires.", limits, "basis")


def of_matchers(summary: Summary, tally: Mapping[str, Totals]) -> Iterator[Metric]:
    modes = {(name, own["mode"]): 1 for name, own in summary["matchers"].items()}
    yield family("matcher_mode", "1 for each matcher: active, shadow or off.", modes, "matcher", "mode")
    matchers = scored_matchers(summary)
    totals = {name: tally.get(name, Totals()) for name in matchers}
    for name, key, text in (
        ("quarantined", "quarantined", "1 while the matcher is out of the fusion."),
        ("rank1_ratio", "rank1", "Rank-1 accuracy on labelled probes."),
        ("estimated_rank1_ratio", "estimated_rank1", "Rank-1 accuracy estimated without labels."),
        ("score_mean", "mean", "The mean of all valid raw scores."),
        ("score_stddev", "std", "Their standard deviation."),
        ("failed_comparisons_total", "failed_comparisons", "Single scores that were missing or invalid."),
    ):
        yield family(f"matcher_{name}", text, {each: own[key] for each, own in matchers.items()}, "matcher")
    eers = {name: summary["predicted_eer"]["matchers"][name]["eer"] for name in matchers}
    yield family(
        "matcher_predicted_eer_ratio", "The equal error rate by the Gaussian model.", eers, "matcher"
    )
    statuses = {
        (name, status): own[key] for name, own in matchers.items() for status, key in STATUSES.items()
    }
    yield family("matcher_probes_total", "Probes, by what the matcher did.", statuses, "matcher", "status")
    backing = {name: own.backing for name, own in totals.items()}
    yield family("matcher_winners_total", "Probes won by the matcher's first candidate.", backing, "matcher")
    wscores = Metric(
        "streamfuse_matcher_top_wscore", "The w-score of the matcher's first candidate.", "summary"
    )
    for name, own in totals.items():
        wscores.add_sample(f"{wscores.name}_count", {"matcher": name}, own.wscores)
        wscores.add_sample(f"{wscores.name}_sum", {"matcher": name}, own.wscore_sum)
    yield wscores


def of_segments(summary: Summary) -> Iterator[Metric]:
    yield family("segments", "Segments that the stream has met.", len(summary["segments"]))
    segments = dict(islice(summary["segments"].items(), SEGMENT_PAIRS // len(scored_matchers(summary))))
    for name, key, text in (
        ("probes_total", "probes", "Probes committed in the segment."),
        ("rank1_ratio", "rank1", "Fused rank-1 accuracy on its labelled probes."),
    ):
        yield family(f"segment_{name}", text, {each: own[key] for each, own in segments.items()}, "segment")
    pairs = {
        (each, name): own for each, figures in segments.items() for name, own in figures["matchers"].items()
    }
    for name, keys, text in (
        ("quarantined", ["quarantined"], "1 while the matcher is out of the fusion in the segment."),
        ("missed_total", ["failures", "late"], "Its probes that the matcher failed on, or was late for."),
    ):
        values = {pair: sum(own[key] for key in keys) for pair, own in pairs.items()}
        yield family(f"segment_matcher_{name}", text, values, "segment", "matcher")


def of_traffic(traffic: Summary) -> Iterator[Metric]:
    yield family("pending_probes", "Probes accepted and not yet answered.", traffic["pending"])
    yield family("partial_probes_total", "Probes scored without every matcher.", traffic["partial"])
    yield family("resent_probes_total", "Probes sent again, and not counted again.", traffic["resends"])
    yield family("labels_total", "Labels given, corrected or withdrawn after scoring.", traffic["labels"])
    late = traffic["late_arrivals"]
    yield family("matcher_late_arrivals_total", "Scores that came after their answer.", late, "matcher")
    refusals = dict.fromkeys(REFUSALS, 0) | traffic["refusals"]
    yield family("requests_refused_total", "By HTTP status, or its like on Flight.", refusals, "code")
    sources = traffic["sources"]
    reachable = {name: not own["error"] for name, own in sources.items()}
    yield family("source_up", "1 while the source can be read.", reachable, "source")
    lags = {name: own["lag_seconds"] for name, own in sources.items()}
    yield family("source_lag_seconds", "The age of the oldest message that waits.", lags, "source")
    for key, text in (("messages", "Messages committed."), ("dead_letters", "Messages that were set aside.")):
        yield family(f"source_{key}_total", text, {name: own[key] for name, own in sources.items()}, "source")
    latency = traffic["latency"]
    bounds = [*map(str, latency["bounds"]), "+Inf"]
    yield HistogramMetricFamily(
        "streamfuse_request_duration_seconds",
        "From accepting a request for scoring to its committed answer.",
        buckets=list(zip(bounds, accumulate(latency["counts"]), strict=True)),
        sum_value=latency["sum"],
    )


def of_service(service: AnyStream) -> Iterator[Metric]:
    yield family("build_info", "The version, as a label.", {VERSION: 1}, "version")
    yield family("ready", "1 while new probes are taken.", service.unready is None)
    yield family("disk_free_bytes", "Room on the output directory's disk.", service.free_bytes())
    workers = service.deliveries()
    for kind, what in (("notifier", "Alerts or corrections"), ("sink", "Results, alerts or corrections")):
        backlogs = {worker.name: worker.backlog for worker in workers if worker.kind == kind}
        yield family(f"{kind}_backlog", f"{what} not yet delivered.", backlogs, kind)
        failures = {worker.name: worker.failures for worker in workers if worker.kind == kind}
        yield family(f"{kind}_failures_total", "Attempts at delivery that failed.", failures, kind)

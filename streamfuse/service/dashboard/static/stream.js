// The panels about the stream as a whole.

import { ceiling, chart } from "./chart.js";
import { html, mark, show } from "./dom.js";
import { clock, count, duration, latency, percent, rate, wholePercent } from "./format.js";

function panel(id, axis, [figure, unit], drawing, note) {
  show(
    id,
    html("p.lead", html("b", figure), html("span.quiet", unit)),
    chart({ axis, name: id, ...drawing }),
    html("div.times", html("span", `${duration(axis.to - axis.from)} ago`), html("span", "now")),
    html("p.quiet", note),
  );
}

export function showTraffic({ axis, series, now, probes }) {
  panel(
    "throughput",
    axis,
    [rate(now.throughput), "probes a second"],
    { values: series.throughput, high: ceiling(series.throughput, 1), write: rate },
    `${count(probes)} probes in all.`,
  );
  // On a log scale, or one slow request would flatten all the rest.
  const [values, second] = [series.p50, series.p99].map((line) => line.map((value) => value && Math.log10(value)));
  const high = Math.ceil(Math.max(-1, ...second.filter((value) => value != null)));
  panel(
    "latency",
    axis,
    [latency(now.p50), `median, ${latency(now.p99)} p99`],
    { values, second, low: -3, high, write: (value) => latency(value == null ? null : 10 ** value) },
    "From request to committed answer, on a log scale. The dotted line is p99.",
  );
}

export function showPossibleMatches({ axis, possible }) {
  if (!possible) {
    const why = "Sure answers that are not a match (Algorithm 2) are counted by the system_error rule. It needs labels or a decision threshold.";
    return show("possible", html("p.quiet", why));
  }
  const kind = possible.basis === "labels" ? "contradict their label" : "were rejected";
  panel(
    "possible",
    axis,
    [percent(possible.share), `alert at ${wholePercent(possible.threshold)}`],
    { values: possible.series, limit: possible.threshold, spells: possible.spells, write: wholePercent },
    `Sure answers that ${kind}, among the last ${count(possible.window)} (Algorithm 2).`,
  );
}

export function showHistory({ alerts }) {
  const entry = ({ state, severity, rule, matcher, segment, time, sequence, message }) =>
    html(
      "li",
      html(
        "h3",
        mark(state === "firing" ? severity : "healthy"),
        html("span", `${state === "firing" ? "Fired" : "Resolved"}: ${rule}`, matcher != null && [" for ", html("bdi", matcher)], segment != null && [" in ", html("bdi", segment)]),
        html("span.quiet", `${clock(time)} · probe ${count(sequence)}`),
      ),
      html("p", message),
    );
  show("history", alerts.length ? html("ol", alerts.map(entry)) : html("p.quiet", "No alert has fired."));
}

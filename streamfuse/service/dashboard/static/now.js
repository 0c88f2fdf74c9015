// The last minutes: each matcher, the stream's traffic and the latest incidents.

import { ceiling, chart, times } from "./chart.js";
import { html } from "./dom.js";
import { count, duration, latency, percent, rate, score, wholePercent } from "./format.js";
import { incidentTable } from "./incidents.js";
import { card, choose, link, name, note, state, table } from "./parts.js";
import { shareColumns, trend } from "./trends.js";

function accuracy({ rank1, estimated_rank1: estimate, estimated_rank1_interval: interval }) {
  const beside = estimate == null ? "" : `; est.\u00a0${wholePercent(estimate)}`;
  if (rank1 != null) return [html("b", percent(rank1)), html("small", `measured${beside}`)];
  if (estimate == null) return [html("b", percent(null)), html("small", "no estimate yet")];
  const range = interval ? `, ${interval.map((end) => Math.round(100 * end)).join("–")}%` : "";
  return [html("b", `≈ ${percent(estimate)}`), html("small", `estimated${range}`)];
}

function matchersCard({ matchers, axis, labelled }) {
  const all = (key) => matchers.flatMap((matcher) => matcher.series[key]).filter((value) => value != null);
  const shortfall = ceiling(all("top_wscore").map((value) => 1 - value), 0.1);
  const columns = [...shareColumns(all), { key: "top_wscore", name: "Mean top w\u2011score", write: score, low: 1 - shortfall }];
  const row = (matcher) => ({
    level: matcher.level,
    cells: [
      [name(matcher.name), state(matcher.level, matcher.state), matcher.note && html("small", matcher.note)],
      accuracy(matcher),
      ...columns.map(({ key, ...column }) =>
        trend({ ...column, axis, values: matcher.series[key], spells: matcher.spells }, html("b", column.write(matcher.now[key]))),
      ),
    ],
  });
  return card(
    "matchers",
    ["Matchers", choose("minutes", "Span of the charts", [["5", "5 min"], ["15", "15 min"], ["60", "1 hour"]])],
    table("stacks.trends", ["Matcher", "Rank-1 so far", ...columns.map((column) => column.name)], matchers.map(row)),
    note(
      `The last ${duration(axis.to - axis.from)}, shaded during an incident. `,
      labelled ? `Rank-1 rests on ${count(labelled)} labelled probes.` : "With labels, rank-1 is measured.",
    ),
  );
}

function agreementTable({ matchers, agreement }) {
  if (matchers.length < 2) return note("This needs two matchers.");
  const share = (value, same) =>
    same ? html("td.same") : html(`td.shade${Math.min(4, Math.floor(5 * (value ?? 0)))}`, wholePercent(value));
  const row = (matcher, i) =>
    html(
      "tr",
      html("th", { scope: "row", title: matcher.name }, html("span.quiet", `${i + 1} `), name(matcher.name)),
      agreement[i].map((value, j) => share(value, i === j)),
    );
  const heading = (matcher, j) => html("th.quiet", { scope: "col", title: matcher.name }, `${j + 1}`);
  return [
    html("table", html("tr", html("td"), matchers.map(heading)), matchers.map(row)),
    note("How often two matchers put the same candidate first, lately."),
  ];
}

function panel([figure, unit], drawing, words) {
  return [html("p.lead", html("b", figure), html("span.quiet", unit)), chart(drawing), times(drawing.axis), note(words)];
}

function throughputPanel({ axis, series, now, probes }) {
  const drawing = { axis, name: "Throughput", values: series.throughput, high: ceiling(series.throughput, 1), write: rate };
  return panel([rate(now.throughput), "probes a second"], drawing, `${count(probes)} probes in all.`);
}

/** On a log scale, or one slow request would flatten all the rest. */
function latencyPanel({ axis, series, now }) {
  const [values, second] = [series.p50, series.p99].map((line) => line.map((value) => value && Math.log10(value)));
  const high = Math.ceil(Math.max(-1, ...second.filter((value) => value != null)));
  return panel(
    [latency(now.p50), `median, ${latency(now.p99)} p99`],
    { axis, name: "Latency", values, second, low: -3, high, write: (value) => latency(value == null ? null : 10 ** value) },
    "From request to committed answer, on a log scale. The dotted line is p99.",
  );
}

function possiblePanel({ axis, possible }) {
  if (!possible) {
    return note("Sure answers that are not a match (Algorithm 2) are counted by the system_error rule. It needs labels or a decision threshold.");
  }
  const kind = possible.basis === "labels" ? "contradict their label" : "were rejected";
  return panel(
    [percent(possible.share), `alert at ${wholePercent(possible.threshold)}`],
    { axis, name: "Possible matches", values: possible.series, limit: possible.threshold, spells: possible.spells, write: wholePercent },
    `Sure answers that ${kind}, among the last ${count(possible.window)} (Algorithm 2).`,
  );
}

export function nowView(view) {
  return [
    matchersCard(view),
    html(
      "div.quarters",
      card("agreement", ["Agreement"], agreementTable(view)),
      card("possible", ["Possible matches"], possiblePanel(view)),
      card("throughput", ["Throughput"], throughputPanel(view)),
      card("latency", ["Latency"], latencyPanel(view)),
    ),
    card("incidents", ["Latest incidents", link("incidents", {}, "All incidents")], incidentTable(view.incidents)),
  ];
}

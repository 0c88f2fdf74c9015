// The stored history of the stream or of one site: the last hour against the last week.

import { ceiling, chart, times } from "./chart.js";
import { html, mark } from "./dom.js";
import { clock, count, duration, percent, wholePercent } from "./format.js";
import { card, choose, facts, link, name, note, relink, state, table } from "./parts.js";
import { cellWords } from "./sites.js";
import { shareColumns, trend } from "./trends.js";

const RANGES = [["hour", "Hour"], ["day", "Day"], ["week", "Week"], ["month", "30 days"]];
const STEPS = { 60: "minute", 3600: "hour", 21600: "6 hours" };
const FUSED = [["answered", "Answered"], ["matches", "Matches"], ["right", "Fused rank-1"]];

const known = ({ series, week }) => week != null || series.some((value) => value != null);

function overlays({ axis, marks }, matcher) {
  const about = ({ kind, matchers }) => kind !== "change" && (matcher == null || matchers.includes(matcher));
  return {
    axis,
    spells: marks.filter(about).map(({ from, to, kind }) => [from, to ?? Date.now() / 1000, kind]),
    changes: marks.filter(({ kind }) => kind === "change").map(({ from }) => from),
  };
}

function streamCards(view) {
  const panel = (heading, { series, hour, week }, write, drawing) =>
    card(
      null,
      [heading],
      html("p.lead", html("b", write(hour)), html("span.quiet", `past hour; ${write(week)} past week`)),
      chart({ ...overlays(view), name: heading, values: series, ...drawing }),
      times(view.axis),
    );
  const shares = FUSED.filter(([key]) => known(view.fused[key]));
  return html(
    "div.fitted",
    panel(`Probes, by the ${STEPS[view.step]}`, view.probes, count, { high: ceiling(view.probes.series, 1), write: count }),
    shares.map(([key, heading]) => panel(heading, view.fused[key], percent, { usual: view.fused[key].week, write: wholePercent })),
  );
}

function matchersCard(view) {
  const { matchers } = view;
  const columns = shareColumns((key) => matchers.flatMap((own) => [...own[key].series, own[key].week]));
  if (matchers.some((own) => known(own.right))) columns.push({ key: "right", name: "Rank-1", write: wholePercent });
  const cell = (matcher, { key, ...column }) => {
    const { series, hour, week } = matcher[key];
    const drawing = { ...column, ...overlays(view, matcher.name), values: series, usual: week };
    return trend(drawing, html("b", percent(hour)), html("small", `week ${percent(week)}`));
  };
  const row = (matcher) => ({ cells: [name(matcher.name), ...columns.map((column) => cell(matcher, column))] });
  const key = (kind, words) => html("span", html(`i.${kind}`), words);
  return card(
    "matchers",
    ["Matchers", html("span.quiet", "The past hour in bold, against the past week")],
    table("stacks.trends.stored", ["Matcher", ...columns.map((column) => column.name)], matchers.map(row)),
    html(
      "p.quiet.legend",
      key("usual", "past week"),
      key("critical", "critical incident"),
      key("warning", "warning"),
      key("conflict", "conflict"),
      key("change", "change of settings"),
    ),
  );
}

function marksCard({ marks, unshown }) {
  const entry = ({ kind, title, reason, incident, from, to }) =>
    html(
      "li",
      html(
        "h3",
        mark(kind),
        html("span", incident ? link("incident", { id: incident }, title) : title),
        html("span.quiet", clock(from), incident && (to == null ? ", still open" : `, for ${duration(to - from)}`)),
      ),
      reason && html("p.quiet", reason),
    );
  return card(
    "marks",
    ["What happened"],
    marks.length ? html("ol.entries", marks.map(entry)) : note("No incident or change in this span."),
    unshown > 0 && note(`${count(unshown)} earlier ones are neither listed nor marked.`),
  );
}

function siteFacts({ cells }) {
  const level = (cell) => cell.level ?? (cell.quarantined ? "idle" : cell.low ? "warning" : "healthy");
  return facts(cells.map((cell) => [name(cell.matcher), state(level(cell), cellWords(cell) || "Healthy")]));
}

export function historyView(view, { site }) {
  const empty = !view.matchers.length;
  return [
    card(
      "history",
      [site ? ["History of ", name(site)] : "History of the whole stream", site && relink({ site: null }, "Whole stream"), choose("last", "Span", RANGES)],
      view.site && siteFacts(view.site),
      empty && note("No probe is on record here for this span or the past week."),
    ),
    !empty && [streamCards(view), matchersCard(view)],
    marksCard(view),
  ];
}

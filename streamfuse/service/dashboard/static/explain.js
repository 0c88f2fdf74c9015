// Finds one answer, by its probe's id or by its sequence, and tells how it came about.

import { html } from "./dom.js";
import { clock, count, number } from "./format.js";
import { card, facts, link, name, siteLink, state, table } from "./parts.js";
import { ask, href } from "./service.js";

let failure = null; // of the last look-up by id
addEventListener("hashchange", () => location.hash === href("explain") || (failure = null));

export async function lookUp(event) {
  event.preventDefault();
  failure = null;
  const { probe_id, ...typed } = Object.fromEntries(new FormData(event.target));
  try {
    const found = probe_id == null ? { ...typed, sequence: typed.sequence.replaceAll(",", "") } : await ask("place", { probe_id });
    location.hash = href("explain", found);
  } catch ({ message }) {
    failure = message;
    // The answer on show is another probe's.
    location.hash = href("explain");
    dispatchEvent(new Event("hashchange"));
  }
}

/** Two forms, because an id can be a number too. */
function forms({ partitions, answer }, { partition }) {
  const plain = { required: "", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const option = (_, index) => html("option", { selected: `${index}` === partition ? "" : null }, `${index}`);
  return html(
    "div.forms",
    html(
      "form",
      html("label", "Probe id", html("input", { name: "probe_id", "data-first": answer ? null : "", ...plain })),
      html("button.primary", "Find by id"),
    ),
    html(
      "form",
      html("label", "Sequence, as in an alert", html("input", { name: "sequence", inputmode: "numeric", pattern: "[0-9,]+", ...plain })),
      partitions > 0 && html("label.short", "Partition", html("select", { name: "partition" }, Array.from({ length: partitions }, option))),
      html("button", "Find by sequence"),
    ),
  );
}

function alertList(alerts) {
  const entry = ({ incident, title, level, open }) =>
    html("li", state(level, link("incident", { id: incident }, title), open ? ": the alert was open" : ": the fault had begun, by estimate, and the alert came later"));
  return [!alerts.some((alert) => alert.open) && html("p", "No alert was open."), html("ul.alerts", alerts.map(entry))];
}

function answerCard({ probe_id, sequence, partition, time, site, plan, lines, matchers, alerts }) {
  const row = (own) => ({
    cells: [
      name(own.name),
      `${own.said[0].toUpperCase()}${own.said.slice(1)}.`,
      number(own.contribution),
      own.counted && own.winner_without != null ? name(own.winner_without) : "–",
    ],
  });
  return card(
    "explanation",
    [["Probe ", name(probe_id)]],
    facts([
      ["Sequence", count(sequence)],
      partition != null && ["Partition", `${partition}`],
      ["Answered", clock(time)],
      site != null && ["Site", siteLink(site)],
      ["Plan version", count(plan)],
    ]),
    html("p.answer", lines.join(" ")),
    alertList(alerts),
    table("stacks.said", ["Matcher", "What it did", "Contribution", "Winner without it"], matchers.map(row)),
  );
}

export function explainView(view, values) {
  const missing = view.missing ?? failure;
  return [
    card("lookup", ["Explain an answer"], forms(view, values)),
    html("div", { "aria-live": "polite" }, view.answer ? answerCard(view.answer) : missing && card("explanation", ["Not found"], html("p", missing))),
  ];
}

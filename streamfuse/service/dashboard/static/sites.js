// Sites by matchers, worst first.

import { html } from "./dom.js";
import { count, plural, wholePercent } from "./format.js";
import { card, name, note, pager, siteLink, state } from "./parts.js";

export function cellWords({ level, state: condition, low, quarantined }) {
  return [level ? condition : low && "Low", quarantined && "out"].filter(Boolean).join(", ");
}

function cell(own) {
  const level = own.level ?? (own.low ? "low" : null);
  return html("td", { class: level }, wholePercent(own.share), html("small", cellWords(own)));
}

function row({ name: site, level, notes, probes, cells }) {
  const heading = html("th", { scope: "row" }, state(level, siteLink(site)), notes.map((words) => html("small", words)));
  return html("tr", heading, cells.map(cell), html("td.quiet.wide", count(probes)));
}

export function sitesView(view, { search }) {
  const { by, usual, sites, total, alerting } = view;
  if (!total) {
    const why = by == null ? "Start the service with --by COLUMN to watch each site by itself." : ["No probe has had a value in the column ", name(by), "."];
    return card("sites", ["Sites"], note(why));
  }
  const heading = (words, kind) => html("th", { scope: "col", class: kind }, words);
  const matrix = html(
    "table.matrix",
    html("thead", html("tr", heading(name(by)), usual.map((own) => heading(name(own.matcher))), heading("Probes", "wide"))),
    html(
      "tbody",
      html("tr.usual", html("th", { scope: "row" }, "Median site"), usual.map((own) => cell({ ...own, state: `${own.state} everywhere` })), html("td.wide")),
      sites.map(row),
    ),
  );
  return card(
    "sites",
    [
      `${plural(total, "site")}, ${alerting ? count(alerting) : "none"} with an open alert`,
      html("input", { type: "search", "aria-label": "Find a site", placeholder: "Find a site", value: search }),
    ],
    note("How often each matcher picks the winner, over a site's last 1,000 probes at most. The worst sites come first."),
    html("div.scrolls", { tabindex: 0, role: "group", "aria-label": "Sites by matchers" }, matrix),
    !sites.length && note("No site on this page has such a name."),
    pager(view),
  );
}

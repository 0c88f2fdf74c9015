// What several views are built from.

import { html, mark } from "./dom.js";
import { count } from "./format.js";
import { href, place } from "./service.js";

export const name = (text) => html("bdi", text);
export const note = (...words) => html("p.quiet", ...words);
export const link = (view, values, ...words) => html("a", { href: href(view, values) }, ...words);
export const state = (level, ...words) => html(`span.state.${level}`, mark(level), html("span", ...words));
export const siteLink = (site) => link("history", { site }, name(site));

/** `aside` shares the heading's line. */
export function card(id, [heading, ...aside], ...children) {
  return html("section.card", { id }, html("div.top", html("h2", heading), aside), children);
}

/** Always called a sequence, since a probe's id can be a number too. */
export const sequenceWords = ({ sequence, partition }) =>
  `sequence ${count(sequence)}${partition == null ? "" : ` of partition ${partition}`}`;
export const sequenceLink = ({ sequence, partition }) => link("explain", { sequence, partition }, sequenceWords({ sequence, partition }));

/** A row's first cell heads it. On a narrow screen the rows stack, and each cell is named. */
export function table(kind, headings, rows) {
  const cell = (content, index) =>
    index ? html("td", { "data-name": headings[index] }, html("div", content)) : html("th", { scope: "row" }, content);
  return html(
    `table.${kind}`,
    html("thead", html("tr", headings.map((heading) => html("th", { scope: "col" }, heading)))),
    html("tbody", rows.map(({ level, cells }) => html("tr", { class: level }, cells.map(cell)))),
  );
}

export function facts(entries) {
  return html("dl.facts", entries.filter(Boolean).map(([term, ...value]) => html("div", html("dt", term), html("dd", value))));
}

/** A link to the present view, with some of its values changed. */
export function relink(changed, words, attributes = {}) {
  const { view, values } = place();
  return html("a", { href: href(view, { ...values, ...changed }), ...attributes }, words);
}

/** `choices` are [value, words], and the first is the default. */
export function choose(key, label, choices) {
  const chosen = place().values[key] ?? choices[0][0];
  const choice = ([value, words]) => relink({ [key]: value }, words, { "aria-current": value === chosen ? "true" : null });
  return html("nav.choices", { "aria-label": label }, choices.map(choice));
}

export function pager({ page, pages }) {
  if (page === 1 && pages < 2) return null;
  return html(
    "nav.pager",
    { "aria-label": "Pages" },
    page > 1 && relink({ page: page - 1 }, "Previous"),
    html("span.quiet", `Page ${page} of ${Math.max(pages, 1)}`),
    page < pages && relink({ page: page + 1 }, "Next"),
  );
}

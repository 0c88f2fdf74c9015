// The top of the page: is all well, and if not, what is wrong and what to do.

import { actionButton } from "./actions.js";
import { html, mark, show } from "./dom.js";
import { clock, count } from "./format.js";
import { link } from "./parts.js";

const TITLES = { healthy: "Healthy", warning: "Warning", critical: "FAILING", idle: "Idle", stale: "NO CONTACT" };

function problem({ level, title, message, next_step, incident, time, acceptable }) {
  return html(
    "li",
    html("h3", mark(level), html("span", title), time && html("span.quiet", `since ${clock(time)}`)),
    html("p", message),
    next_step && html("p", html("strong", "Next step: "), next_step),
    incident &&
      html(
        "p.buttons",
        link("incident", { id: incident }, `Open incident ${incident}`),
        acceptable != null && actionButton("accept", acceptable),
      ),
  );
}

/** Outside the first view it is one line. */
export function showVerdict({ level, headline, detail, problems, unshown }, whole) {
  document.title = `${TITLES[level]} · streamfuse`;
  Object.assign(document.body.dataset, { level, verdict: whole ? "whole" : "brief" });
  const rest = unshown > 0 && html("li", link("incidents", {}, `${count(unshown)} more, under Incidents`));
  show(
    "verdict",
    html("div.headline", mark(level), html("div", html("h1", headline), whole && html("p", detail))),
    whole && problems.length > 0 && html("ul.problems", problems.map(problem), rest),
  );
}

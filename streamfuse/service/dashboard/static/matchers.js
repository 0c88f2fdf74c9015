// What can be done to each matcher, what the fusion has learned, and the record of changes.

import { actionButton } from "./actions.js";
import { html, mark } from "./dom.js";
import { clock, count, number, wholePercent } from "./format.js";
import { card, facts, name, note, state, table } from "./parts.js";

const MODES = { active: "Active", shadow: "In shadow", off: "Retired" };

function trial(comparison) {
  if (!comparison?.probes) return "It has not been compared on any probe yet.";
  const { probes, changed, labelled, better, worse } = comparison;
  const judged = labelled
    ? `On ${count(labelled)} labelled probes, ${count(better)} would be better and ${count(worse)} worse.`
    : "Without labels, nothing shows whether for the better.";
  return `It would have changed ${count(changed)} of ${count(probes)} answers. ${judged}`;
}

function weight({ mode, learned, weight: given }, learns) {
  if (mode !== "active") return "–";
  if (!learns) return number(given);
  return html("div.share", learned != null && html("meter", { value: learned, "aria-hidden": "true" }), wholePercent(learned));
}

function matchersCard({ matchers, learned, threshold }) {
  const learns = learned?.weights != null;
  const row = (matcher) => {
    const evidence = matcher.mode === "shadow" ? trial(matcher.comparison) : null;
    const button = (action) => actionButton(action, matcher.name, action === "promote" ? { evidence, threshold } : {});
    return {
      level: matcher.level,
      cells: [
        [name(matcher.name), state(matcher.level, matcher.state), matcher.note && !evidence && html("small", matcher.note)],
        weight(matcher, learns),
        [
          MODES[matcher.mode],
          evidence && html("small.trial", evidence),
          matcher.actions.includes("release") && html("small", "Kept in by hand, whatever the alerts say."),
          matcher.better_alone && html("small", "Alone, it beats the fusion on the labelled probes."),
        ],
        html("p.buttons", matcher.actions.map(button)),
      ],
    };
  };
  return card("controls", ["Matchers"], table("stacks", ["Matcher", learns ? "Learned weight" : "Weight", "Mode", "Actions"], matchers.map(row)));
}

const LEARNED = { labels_used: "Labels learned from", labels_ignored: "Labels ignored as shifted", entries: "Gallery entries tracked" };

function learnedCard({ fuser, learned, partitioned }) {
  if (!learned) return card("learned", ["What the fusion has learned"], note(`Nothing: ${fuser} is a fixed rule. The adaptive fusion learns as it goes.`));
  const figures = Object.entries(learned).filter(([, value]) => typeof value === "number");
  return card(
    "learned",
    ["What the fusion has learned"],
    facts([["Method", fuser], ...figures.map(([key, value]) => [LEARNED[key] ?? key, count(value)])]),
    partitioned && note("Each partition learns by itself. These figures are of the busiest, and System has the others' weights."),
  );
}

export function matchersView(view) {
  const entry = ({ time, title, reason }) =>
    html("li", html("h3", mark("change"), html("span", title), html("span.quiet", clock(time))), reason && html("p.quiet", reason));
  return [matchersCard(view), learnedCard(view), card("changes", ["Latest changes"], html("ol.entries", view.changes.map(entry)))];
}

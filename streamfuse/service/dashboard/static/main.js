// Shows the view that the address names, polls for it, and says so plainly when the service stops answering.

import { confirmAction } from "./actions.js";
import { byId, html, show } from "./dom.js";
import { explainView, lookUp } from "./explain.js";
import { clock, duration } from "./format.js";
import { historyView } from "./history.js";
import { incidentsView, incidentView } from "./incidents.js";
import { matchersView } from "./matchers.js";
import { nowView } from "./now.js";
import { card, link } from "./parts.js";
import { ask, href, place } from "./service.js";
import { sitesView } from "./sites.js";
import { systemView } from "./system.js";
import { showVerdict } from "./verdict.js";

const VIEWS = new Map([
  ["now", { tab: "Now", draw: nowView, route: "data" }],
  ["incidents", { tab: "Incidents", draw: incidentsView }],
  ["sites", { tab: "Sites", draw: sitesView }],
  ["history", { tab: "History", draw: historyView }],
  ["matchers", { tab: "Matchers", draw: matchersView }],
  ["system", { tab: "System", draw: systemView }],
  ["explain", { tab: "Explain", draw: explainView }],
  ["incident", { under: "incidents", draw: incidentView }],
]);
const TABS = [...VIEWS.keys()].filter((view) => VIEWS.get(view).tab);
const POLL_MS = 2000;
// A view that is costly to make is asked for less often, to leave the service its time.
const IDLE_PER_BUSY = 5;
const SLOWEST_POLL_MS = 10000;

let lastHeard = null;
let drawn = null;
let latest = 0;
let timer;

function showTabs(current) {
  const tab = (view, index) => {
    const attributes = { href: href(view), "aria-current": view === current ? "page" : null, "aria-keyshortcuts": index + 1 };
    return html("a", { ...attributes, title: `Press ${index + 1}` }, VIEWS.get(view).tab);
  };
  show("tabs", TABS.map(tab));
}

function showView(view, content) {
  if (view !== drawn) byId("view").replaceChildren();
  show("view", content);
  if (view !== drawn && drawn) {
    scrollTo(0, 0);
    (byId("view").querySelector("[data-first]") ?? byId("view")).focus({ preventScroll: true });
  }
  drawn = view;
}

const failure = (message) => card("failure", ["This cannot be shown"], html("p", message, " ", link("now", {}, "Back to Now")));

function showAnswer(view, values, answer) {
  lastHeard = Date.now() / 1000;
  showVerdict(answer.verdict, view === "now");
  showView(view, answer.error ? failure(answer.error) : VIEWS.get(view).draw(answer, values));
  show("updated", html("span.stream", html("bdi", answer.stream), " · "), `Updated ${clock(lastHeard)}`);
}

function showStale(view, { message, status }) {
  if (view !== drawn) showView(null, []);
  const step = status === 401 ? "Reload the page to sign in." : "";
  const age = drawn ? `The figures below are from ${clock(lastHeard)} and may no longer hold.` : "";
  showVerdict({ level: "stale", headline: "No contact: this page is stale", detail: `${message} ${step} ${age}`, problems: [] }, true);
  if (lastHeard) show("updated", `Stale for ${duration(Date.now() / 1000 - lastHeard)}`);
}

/** An address with bad values still gets the verdict. */
async function fetchView(view, values) {
  return ask(VIEWS.get(view).route ?? view, values).catch(async (error) => {
    if (error.status !== 400) throw error;
    return { ...(await ask("system")), error: error.message };
  });
}

async function refresh() {
  const { view: named, values } = place();
  const view = VIEWS.has(named) ? named : "now";
  const [mine, began] = [++latest, performance.now()];
  clearTimeout(timer);
  showTabs(VIEWS.get(view).under ?? view);
  let pause = POLL_MS;
  try {
    const answer = await fetchView(view, values);
    pause = Math.min(Math.max(pause, IDLE_PER_BUSY * (performance.now() - began)), SLOWEST_POLL_MS);
    if (mine === latest) showAnswer(view, values, answer);
  } catch (error) {
    if (mine === latest) showStale(view, error);
  }
  if (mine === latest) timer = setTimeout(refresh, pause);
}

addEventListener("hashchange", () => {
  show("done");
  byId("dialog").close();
  refresh();
});
// Browsers slow the timers of a hidden tab.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-action]");
  if (button) confirmAction({ ...button.dataset }, refresh);
  if (target.closest(".pager a")) target.closest(".card").scrollIntoView();
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input") || byId("dialog").open) return;
  if (TABS[event.key - 1]) location.hash = href(TABS[event.key - 1]);
  const field = event.key === "/" && byId("view").querySelector("input");
  if (field) {
    event.preventDefault();
    field.focus();
  }
});
byId("view").addEventListener("submit", lookUp);
byId("view").addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  history.replaceState(null, "", new URL(href(place().view, { search: target.value || null }), location.href));
  refresh();
});
refresh();

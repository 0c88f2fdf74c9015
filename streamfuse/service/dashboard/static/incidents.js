// The list of incidents, and one incident with the answers that need review.

import { html } from "./dom.js";
import { clock, count, duration, plural, seconds } from "./format.js";
import { card, facts, link, name, note, pager, relink, sequenceLink, sequenceWords, siteLink, state, table } from "./parts.js";
import { address } from "./service.js";

const SITES_NAMED = 3;

const levelOf = ({ resolved, severity }) => (resolved ? "healthy" : severity);
const began = ({ onset, fired }) => onset?.time ?? fired.time;
const lasted = (incident) => duration((seconds(incident.resolved?.time) ?? Date.now() / 1000) - seconds(began(incident)));
const site = (segment) => (segment == null ? "Whole stream" : siteLink(segment));

function sites(segments) {
  const named = segments.slice(0, SITES_NAMED).map((segment, index) => [index > 0 && ", ", site(segment)]);
  return [named, segments.length > SITES_NAMED && ` and ${count(segments.length - SITES_NAMED)} more`];
}

export function incidentTable(incidents) {
  if (!incidents.length) return note("No alert has fired.");
  const row = (incident) => ({
    level: levelOf(incident),
    cells: [
      state(levelOf(incident), link("incident", { id: incident.id }, incident.title)),
      clock(began(incident)),
      incident.resolved ? `${clock(incident.resolved.time)}, after ${lasted(incident)}` : html("b", `Open for ${lasted(incident)}`),
      sites(incident.segments),
      count(incident.corrections),
    ],
  });
  return table("stacks.incidents", ["Incident", "Began", "Ended", "Where", "Corrected answers"], incidents.map(row));
}

export function incidentsView(view) {
  const aside = html("span.quiet", `${plural(view.total, "incident")}, open ones first`);
  return card("incidents", ["Incidents", aside], incidentTable(view.incidents), pager(view));
}

const moment = (at) => [at.time ? clock(at.time) : "Time not kept", html("small", sequenceLink(at))];

function answer(winner, match) {
  return [winner == null ? html("span.quiet", "no answer") : name(winner), match != null && html("small", match ? "match" : "no match")];
}

function correctionsCard({ id, matcher, corrections, answers, more }, { after }) {
  if (!corrections) {
    const why = "None that are still kept. Answers are corrected when a matcher is named as broken, and leaving it out changes an answer since the onset.";
    return card("corrections", ["Corrected answers"], note(why));
  }
  const row = ({ probe_id, sequence, partition, was, now, was_match, now_match }) => ({
    cells: [[link("explain", { sequence, partition }, name(probe_id)), html("small", sequenceWords({ sequence, partition }))], answer(was, was_match), answer(now, now_match)],
  });
  const download = html("a.button", { href: address(`v1/incidents/${id}/corrections.csv`), download: "" }, "Download CSV");
  return card(
    "corrections",
    [plural(corrections, "corrected answer"), download],
    note("These differ without ", name(matcher), ". The onset is an estimate, so each asks for a review and is no proof of an error. Erased and expired ones are not listed."),
    table("stacks", ["Probe", "Answer given", "Corrected to"], answers.map(row)),
    html("nav.pager", after && relink({ after: null }, "First"), more && relink({ after: answers.at(-1).id }, "Next")),
  );
}

function alertsCard({ alerts, severity }) {
  const row = ({ segment, cause, onset, fired, resolved }) => ({
    cells: [
      state(resolved ? "healthy" : severity, site(segment)),
      cause ?? "–",
      onset == null ? "–" : sequenceLink({ ...fired, sequence: onset }),
      clock(fired.time),
      resolved ? clock(resolved.time) : "Open",
    ],
  });
  return card("alerts", [plural(alerts.length, "alert")], table("stacks", ["Where", "Cause", "Onset", "Fired", "Ended"], alerts.map(row)));
}

/** The shortest history that still shows its beginning. */
function historyOf(incident) {
  const age = Date.now() / 1000 - seconds(began(incident));
  const last = age < 3500 ? "hour" : age < 80000 ? "day" : age < 600000 ? "week" : "month";
  return { last, site: incident.segments.length === 1 ? incident.segments[0] : null };
}

export function incidentView(incident, values) {
  const { id, rule, cause, onset, fired, resolved, alerts, next_step } = incident;
  return [
    card(
      "incident",
      [state(levelOf(incident), incident.title), html("span.quiet", `Incident ${id} · ${rule}`)],
      facts([
        onset && ["Began, by estimate", moment(onset)],
        ["Alert fired", moment(fired)],
        resolved ? ["Ended", moment(resolved)] : ["Ended", "Not yet", html("small", `open for ${lasted(incident)}`)],
        cause && ["Cause", cause],
        ["Where", sites(incident.segments)],
      ]),
      html("p", incident.message),
      resolved && html("p", html("strong", "Outcome: "), alerts.findLast((alert) => alert.resolved.time === resolved.time).resolution),
      !resolved && next_step && html("p", html("strong", "Next step: "), next_step),
      html(
        "p.buttons",
        link("history", historyOf(incident), "See its history"),
        !resolved && incident.matcher != null && link("matchers", {}, "Act on this matcher"),
      ),
    ),
    correctionsCard(incident, values),
    alerts.length > 1 && alertsCard(incident),
  ];
}

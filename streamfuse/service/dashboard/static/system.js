// Partitions, sources, sinks and notifiers.

import { html } from "./dom.js";
import { count, duration, wholePercent } from "./format.js";
import { card, facts, name, note, state, table } from "./parts.js";

const listed = (items) => (items.length ? items.map((item, index) => [index > 0 && ", ", item]) : "–");

/** A row that begins with what it is about, and whether that works. */
function row(subject, fault, [good, bad], ...cells) {
  const level = fault == null ? "healthy" : "critical";
  return { level, cells: [subject, [state(level, fault == null ? good : bad), fault && html("small", fault)], ...cells] };
}

function partitionTable(partitions) {
  const learns = partitions.some((own) => own.fusion?.weights);
  const weights = (own) => Object.entries(own.fusion?.weights ?? {}).map(([matcher, share]) => [name(matcher), `\u00a0${wholePercent(share)}`]);
  return table(
    "stacks",
    ["Partition", "State", "Node", "Probes", "Pending", "Restarts", "Open alerts", "Out at every site", ...(learns ? ["Learned weights"] : [])],
    partitions.map((own) =>
      row(
        `Partition ${own.partition}`,
        own.ready ? null : (own.reason ?? ""),
        ["Ready", "Away"],
        own.node ?? "–",
        ...[own.probes, own.pending, own.restarts, own.open_alerts].map(count),
        listed(own.quarantined.map(name)),
        ...(learns ? [listed(weights(own))] : []),
      ),
    ),
  );
}

function sourceTable(sources) {
  if (!sources.length) return note("None: probes come over HTTP or Arrow Flight.");
  const source = (own) =>
    row(name(own.name), own.error || null, ["Reading", "Cannot be read"], duration(own.lag_seconds), count(own.messages), count(own.dead_letters));
  return [
    table("stacks", ["Source", "State", "Lag", "Messages", "Set aside"], sources.map(source)),
    note("Lag is the age of the oldest message that waits to be scored."),
  ];
}

function deliveryTable(deliveries) {
  if (!deliveries.length) return note("None. Without a notifier, only this page and the metrics tell of an alert.");
  const delivery = (own) =>
    row([name(own.name), html("small", own.kind)], own.error || null, ["Delivering", "Cannot deliver"], count(own.backlog), count(own.failures));
  return table("stacks", ["Name", "State", "Waiting", "Failed attempts"], deliveries.map(delivery));
}

export function systemView({ probes, pending, plan, partitions, sources, deliveries }) {
  const figures = facts([
    ["Probes answered", count(probes)],
    ["Pending", count(pending)],
    partitions.length ? null : ["Plan version", count(plan)],
    ["Partitions", partitions.length ? `${partitions.filter((own) => own.ready).length} of ${partitions.length} ready` : "None"],
  ]);
  return [
    card("partitions", ["Stream"], figures, partitions.length > 0 && partitionTable(partitions)),
    card("sources", ["Sources"], sourceTable(sources)),
    card("deliveries", ["Notifiers and sinks"], deliveryTable(deliveries)),
  ];
}

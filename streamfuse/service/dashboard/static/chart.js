// Line charts over the shared time axis. They stretch to their box, so all lettering is outside the SVG.

import { html, svg } from "./dom.js";
import { clock, duration } from "./format.js";

const SIZE = 1000;

/** The next round number at or above every value. */
export function ceiling(values, least) {
  const most = Math.max(least, ...values);
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * [1, 1.5, 2, 3, 4, 6, 8, 10].find((step) => unit * step >= most * (1 - 1e-9));
}

/** A null value breaks the line. A run of one point is drawn as a dot. */
function runs(values, x, y) {
  const found = [[]];
  values.forEach((value, index) => (value == null ? found.push([]) : found.at(-1).push([x(index), y(value)])));
  return found.filter((run) => run.length);
}

/**
 * `values` is drawn solid and `second` dotted, between `low` and `high`. `limit` and `usual` are dashed levels.
 * `spells` are the [from, to, kind] to shade, and `changes` the times to rule. `write` turns a value into text.
 */
export function chart({ axis, name, values, second = [], low = 0, high = 1, limit, usual, spells = [], changes = [], write }) {
  const at = (time) => Math.round(SIZE * Math.max(0, Math.min(1, (time - axis.from) / (axis.to - axis.from))));
  const x = (index) => at(axis.times[index]);
  const y = (value) => Math.round(SIZE * (1 - (value - low) / (high - low)));
  const path = (kind, d) => svg("path", { class: kind, d });
  const line = (run) => `M${run.join("L")}h0`;
  const solid = runs(values, x, y);
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": `${name} over time` },
    spells.map(([from, to, kind]) => path(`spell ${kind}`, `M${at(from)} 0H${at(to)}V${SIZE}H${at(from)}z`)),
    path("frame", `M0 0H${SIZE}M0 ${SIZE}H${SIZE}`),
    changes.map((time) => path("change", `M${at(time)} 0V${SIZE}`)),
    usual != null && path("usual", `M0 ${y(usual)}H${SIZE}`),
    limit != null && path("limit", `M0 ${y(limit)}H${SIZE}`),
    runs(second, x, y).map((run) => path("line second", line(run))),
    solid.map((run) => path(run.length > 1 ? "line" : "line dot", line(run))),
    values.map((value, index) => {
      const [from, to] = [index - 1, index + 1].map((other) => (x(index) + (x(other) || x(index))) / 2);
      const reading = svg("title", {}, `${clock(axis.times[index])}: ${write(value)}`);
      return svg("rect", { class: "slot", x: from, width: to - from, height: SIZE }, reading);
    }),
  );
  return html("div.chart", html("div.scale", html("span", write(high)), html("span", write(low))), drawing);
}

export function times(axis) {
  return html("div.times", html("span", `${duration(axis.to - axis.from)} ago`), html("span", "now"));
}

// The table of matchers with a small chart for each figure, which the live and the stored views share.

import { ceiling, chart } from "./chart.js";
import { html } from "./dom.js";
import { wholePercent } from "./format.js";

/** Every matcher shares a column's scale, so that rows can be compared by eye. */
export function shareColumns(valuesOf) {
  return [
    { key: "backing", name: "Picks the winner", write: wholePercent },
    { key: "failing", name: "Failed or late", write: wholePercent, high: ceiling(valuesOf("failing"), 0.1) },
  ];
}

export const trend = (drawing, ...reading) => html("div.trend", chart(drawing), html("div.reading", reading));

// How figures read. An undefined figure is a dash, never zero.

const figure = (write) => (value) => (value == null ? "–" : write(value));
const digits = (value, most) => value.toLocaleString("en", { maximumSignificantDigits: most });

export const count = figure((value) => value.toLocaleString("en"));
export const rate = figure((value) => (value < 100 ? digits(value, 2) : count(Math.round(value))));
export const percent = figure((value) => `${(100 * value).toFixed(1)}%`);
export const wholePercent = figure((value) => `${Math.round(100 * value)}%`);
export const number = figure((value) => digits(value, 4));
export const score = figure((value) => value.toFixed(3));
export const latency = figure((value) => (value < 1 ? `${digits(1000 * value, 2)} ms` : `${digits(value, 2)} s`));

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Times come as seconds since 1970, or as ISO 8601. */
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

export function duration(length) {
  if (length < 90) return `${Math.round(Math.max(length, 0))} s`;
  if (length < 5400) return `${Math.round(length / 60)} min`;
  return length < 172800 ? `${Math.round(length / 3600)} h` : `${Math.round(length / 86400)} days`;
}

// Made once, since a page of charts writes thousands of times.
const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DATED = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** In the reader's time zone, with the date unless it is today's. */
export const clock = figure((value) => {
  const time = new Date(1000 * seconds(value));
  return (time.toDateString() === new Date().toDateString() ? TIME : DATED).format(time);
});

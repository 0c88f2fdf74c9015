// Requests to the service, and links between the views.

const PATIENCE_MS = 6000;

const query = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)));

/** Relative to the page, so that a proxy may serve it under any path. */
export function address(path) {
  const url = new URL(path, location.href);
  url.username = url.password = "";
  return url;
}

/** The answer's JSON. An error has the service's own words, and its `status` if there was an answer. */
export async function request(path, options = {}, patience = PATIENCE_MS) {
  const response = await fetch(address(path), { ...options, signal: AbortSignal.timeout(patience) }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response.json();
  const { status } = response;
  const { detail = `The service answered with status ${status}.` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(status === 401 ? "The service refused the token." : detail), { status });
}

export const ask = (route, values = {}) => request(`dashboard/${route}?${query(values)}`);

/** The whole of what is shown is in the fragment, so a link, a reload and Back all work. */
export const href = (view, values = {}) => `#${view}${query(values) && "?"}${query(values)}`;

export function place() {
  const [, view, rest] = location.hash.match(/^#?([^?]*)(.*)$/);
  return { view, values: Object.fromEntries(new URLSearchParams(rest)) };
}

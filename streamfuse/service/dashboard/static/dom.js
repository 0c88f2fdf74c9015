// Elements are built from nodes and text, never from markup, so that users' text stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** html("p.quiet", "text"), or html("th", { scope: "row" }, "text"). Absent attributes and children are skipped. */
export function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) attributes.class = classes.join(" ");
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Changes only what differs, which keeps the focus, what is typed, and a screen reader's peace. */
function patch(old, fresh) {
  const [kept, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  kept.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const present = kept[index];
    if (!present) return old.append(node);
    if (present.isEqualNode(node)) return;
    if (present.nodeName !== node.nodeName || !node.attributes) return present.replaceWith(node);
    for (const name of present.getAttributeNames()) if (!node.hasAttribute(name)) present.removeAttribute(name);
    for (const { name, value } of node.attributes) present.setAttribute(name, value);
    if (present.type === "search" && present !== document.activeElement) present.value = node.value;
    patch(present, node);
  });
}

export const byId = (id) => document.getElementById(id);

export function show(id, ...children) {
  patch(byId(id), html("div", children));
}

// Each level has its own outline as well as its own colour.
const DISC = "M12 1a11 11 0 1 0 0 22a11 11 0 0 0 0-22z";
const MARKS = {
  healthy: [DISC, "M7 12.5l3.5 3.5l6.5-7.5"],
  warning: ["M12 1l12 21H0z", "M12 9v5M12 18v.1"],
  critical: ["M1 1h22v22H1z", "M7.5 7.5l9 9M16.5 7.5l-9 9"],
  change: ["M12 2l10 10l-10 10L2 12z", ""],
  conflict: ["M1 1h22v22H1z", "M6 9.5h12M6 14.5h12M15 5l-6 14"],
  idle: [DISC, "M9.5 8v8M14.5 8v8"],
  stale: ["M12 0l12 12l-12 12L0 12z", "M9.5 9.5a2.5 2.5 0 1 1 2.5 2.5v1M12 17v.1"],
};

export function mark(level) {
  const [outline, sign] = MARKS[level];
  return svg(
    "svg",
    { class: `mark ${level}`, viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: outline }),
    svg("path", { d: sign, class: "sign" }),
  );
}

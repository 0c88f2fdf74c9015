// What an operator can do to a matcher. Each action is confirmed, and the service checks and records it.

import { byId, html, show } from "./dom.js";
import { ask, request } from "./service.js";

const PATIENCE_MS = 60000;

const ACTIONS = {
  accept: {
    label: "Accept",
    question: (name) => `Accept the present scores of ${name} as normal?`,
    effect: "Its drift and decay alerts close at every site, and it learns a new reference. The old one cannot be brought back. Check first that your threshold still holds.",
    done: (name) => `The present scores of ${name} are now its normal ones.`,
  },
  take_out: {
    label: "Take out",
    question: (name) => `Take ${name} out of the fusion?`,
    effect: "From the next probe it counts at no site, until someone puts it back. It is still scored and watched.",
    change: { quarantined: true },
    done: (name) => `${name} is out of the fusion.`,
  },
  put_back: {
    label: "Put back",
    question: (name) => `Put ${name} back into the fusion?`,
    effect: "From the next probe it counts again, except where an alert has it in quarantine.",
    change: { quarantined: null },
    done: (name) => `${name} is back, wherever no alert keeps it out.`,
  },
  overrule: {
    label: "Put back",
    question: (name) => `Put ${name} back, although an alert says that it is broken?`,
    effect: "From the next probe it counts at every site, and no alert will take it out until you leave it to the alerts again. It returns by itself once it is repaired.",
    change: { quarantined: false },
    done: (name) => `${name} counts, whatever the alerts say.`,
  },
  release: {
    label: "Leave to the alerts",
    question: (name) => `Leave ${name} to the alerts?`,
    effect: "It goes into quarantine wherever an alert names it as broken, and returns when it has recovered.",
    change: { quarantined: null },
    done: (name) => `The alerts decide again whether ${name} counts.`,
  },
  promote: {
    label: "Promote",
    question: (name) => `Promote ${name}?`,
    effect: "From the next probe it counts in the fusion, and answers wait for it.",
    change: { mode: "active" },
    done: (name) => `${name} is active.`,
  },
};

/** `evidence` is shown with the question. `threshold` is the present one, if the action needs a new one. */
export function actionButton(action, matcher, { evidence, threshold } = {}) {
  const { label } = ACTIONS[action];
  const data = { "data-action": action, "data-matcher": matcher, "data-evidence": evidence, "data-threshold": threshold };
  return html("button", { type: "button", "aria-label": `${label}: ${matcher}`, ...data }, `${label}…`);
}

/** The token goes with this one request, and is not kept. */
function send(change, matcher, { reason, token, threshold }) {
  const headers = token ? { authorization: `Bearer ${token.trim()}` } : {};
  if (!change) return request(`v1/matchers/${encodeURIComponent(matcher)}/accept`, { method: "POST", headers }, PATIENCE_MS);
  const patch = { matchers: { [matcher]: change }, reason: reason || "From the dashboard", threshold: threshold && Number(threshold) };
  headers["content-type"] = "application/merge-patch+json";
  return request("v1/settings", { method: "PATCH", headers, body: JSON.stringify(patch) }, PATIENCE_MS);
}

const field = (words, attributes) => html("label", words, html("input", { autocomplete: "off", ...attributes }));

export async function confirmAction({ action, matcher, evidence, threshold }, afterwards) {
  const { label, question, effect, change, done } = ACTIONS[action];
  const { admin } = await ask("permission").catch(() => ({ admin: true }));
  const dialog = byId("dialog");
  const refusal = html("p.refusal", { role: "alert" });
  const [cancel, confirm] = [html("button", { type: "button" }, "Cancel"), html("button.primary", label)];
  const form = html(
    "form",
    html("h2", { id: "question" }, question(matcher)),
    evidence && html("p", evidence),
    html("p", effect),
    threshold &&
      field(`New decision threshold. Fused scores change scale, so ${threshold} will no longer hold`, {
        name: "threshold", type: "number", step: "any", required: "",
      }),
    change && field("Reason, for the record. Leave out people's ids", { name: "reason", maxlength: 1000 }),
    !admin && field("Admin token", { name: "token", type: "password", required: "", pattern: " *[!-~]+ *" }),
    refusal,
    html("p.buttons", cancel, confirm),
  );
  cancel.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => form.remove(), { once: true });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await send(change, matcher, Object.fromEntries(new FormData(form)));
      dialog.close();
      show("done", `Done. ${done(matcher)}`);
      byId("done").focus();
    } catch ({ message, status }) {
      refusal.textContent = status ? message : `${message} See under Matchers whether the change was made.`;
      if (!form.isConnected) show("done", refusal.textContent);
    }
    confirm.disabled = false;
    afterwards();
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}

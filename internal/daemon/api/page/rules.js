import { call } from "./api.js";
import { button, byId, clipped, fill, make, number, plain, toast } from "./dom.js";

const maxShown = 200;
const input = byId("rule");
const problem = byId("rule-error");

let rules = [];
let allowedEverywhere = new Set();
let unreadable = false;

export const isAllowed = (rule) => allowedEverywhere.has(rule);

export async function refreshRules() {
  try {
    ({ rules } = await call("GET", "/v1/rules"));
    if (unreadable) problem.textContent = "";
    unreadable = false;
  } catch (error) {
    unreadable = error.status === 500;
    if (unreadable) problem.textContent = plain(error.message);
    return;
  }
  allowedEverywhere = new Set(rules.filter((rule) => rule.decision === "allow" && !rule.project).map(({ rule }) => rule));
  show();
  document.dispatchEvent(new Event("rules"));
}

export async function saveRule(rule, decision) {
  const saved = await call("POST", "/v1/rules", { rule, decision });
  toast(`Saved: ${decision} ${saved.rule}`);
  await refreshRules();
}

async function forget({ rule, project = "" }) {
  try {
    await call("DELETE", `/v1/rules?${new URLSearchParams({ rule, project })}`);
    toast(`Forgot ${rule}`);
  } catch (error) {
    toast(error.message, true);
  }
  await refreshRules();
}

function show() {
  const sought = input.value.trim().toLowerCase();
  const found = rules.filter(({ rule }) => rule.includes(sought));
  fill(byId("rules"), found.slice(0, maxShown), (rule) => make("li.rule",
    make(rule.decision === "allow" ? "span.tag.allowed" : "span.tag.blocked", rule.decision),
    make("div.line", make("code.host", rule.rule), rule.project && clipped("span.hint", `in ${rule.project}`)),
    rule.readOnly
      ? Object.assign(make("span.hint", "read-only"), { title: plain(rule.source ?? "") })
      : button(".quiet", "Forget", `Forget ${rule.rule}`, () => forget(rule))));
  byId("rule-count").textContent = rules.length ? number(rules.length) : "";
  byId("no-rules").textContent = rules.length ? "No saved rule has that text." : "No rules are saved.";
  byId("more-rules").textContent = found.length > maxShown ? `${number(found.length - maxShown)} more. Type to find one.` : "";
}

input.addEventListener("input", () => {
  if (!unreadable) problem.textContent = "";
  show();
});

byId("add-rule").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await saveRule(input.value, event.submitter.value);
    input.value = problem.textContent = "";
    show();
  } catch (error) {
    problem.textContent = plain(error.message);
  }
});

import { call } from "./api.js";
import { button, byId, fill, make, number, plain, toast } from "./dom.js";
import { isInUse, keepPlaces } from "./rows.js";

const maxShown = 200;
const undoTime = 60000;
const list = byId("rules");
const input = byId("rule");
const problem = byId("rule-error");

let rules = [];
let undoEnds = 0;
let unreadable = false;

const keyOf = ({ decision, rule, project, profile, readOnly }) => JSON.stringify([decision, rule, project, profile, readOnly]);

export async function refreshRules() {
  try {
    const { rules: latest } = await call("GET", "/v1/rules");
    rules = keepPlaces(isInUse(list) || Date.now() < undoEnds ? rules : [], latest, keyOf);
    if (unreadable) problem.textContent = "";
    unreadable = false;
  } catch (error) {
    unreadable = error.status === 500;
    if (unreadable) problem.textContent = plain(error.message);
    return;
  }
  show();
  document.dispatchEvent(new Event("rules"));
}

export async function saveRule(rule, decision) {
  const saved = await call("POST", "/v1/rules", { rule, decision });
  toast(`Saved: ${decision} ${saved.rule}`);
  await refreshRules();
}

async function edit(request, done) {
  undoEnds = Date.now() + undoTime;
  await request.then(() => toast(done), (error) => toast(error.message, true));
  await refreshRules();
}

const forget = ({ rule, decision, project = "" }) =>
  edit(call("DELETE", `/v1/rules?${new URLSearchParams({ rule, decision, project })}`), `Forgot: ${decision} ${rule}`);

// It is forced, since an allow rule that a denial overrules is otherwise refused.
const restore = ({ rule, decision, project }) =>
  edit(call("POST", "/v1/rules", { rule, decision, project, force: true }), `Restored: ${decision} ${rule}`);

// Undo has a place of its own, so that it is never where Forget was.
function actions(rule) {
  const name = `${rule.decision} ${rule.rule}`;
  if (rule.readOnly) return Object.assign(make("span.hint", "read-only"), { title: plain(rule.source ?? "") });
  return rule.gone ? button(".small.undo", "Undo", `Restore ${name}`, () => restore(rule))
    : button(".quiet.forget", "Forget", `Forget ${name}`, () => forget(rule));
}

function show() {
  const sought = input.value.trim().toLowerCase();
  const found = rules.filter(({ rule }) => rule.includes(sought));
  // A source has a line number, which changes when another rule goes.
  const rows = found.slice(0, maxShown).map((rule) => (rule.readOnly ? rule : { ...rule, source: "" }));
  fill(list, rows, (rule) => make(rule.gone ? "li.rule.gone" : "li.rule",
    make(rule.decision === "allow" ? "span.tag.allowed" : "span.tag.blocked", rule.decision),
    make("div.line", make("code.host", rule.rule),
      rule.project && make("span.hint", `in ${rule.project}`), rule.profile && make("span.hint", `in the profile ${rule.profile}`)),
    actions(rule)));
  const count = rules.filter(({ gone }) => !gone).length;
  byId("rule-count").textContent = count ? number(count) : "";
  byId("no-rules").textContent = rules.length ? "No saved rule has that text." : "No rules are saved.";
  byId("more-rules").textContent = found.length > maxShown ? `${number(found.length - maxShown)} more. Type to find one.` : "";
}

input.addEventListener("input", () => {
  if (!unreadable) problem.textContent = "";
  show();
});

input.addEventListener("keydown", ({ key }) => key === "Enter" && toast("To save that as a rule, press Allow or Deny."));

async function add({ currentTarget: { value: decision } }) {
  if (!input.reportValidity()) return;
  try {
    await saveRule(input.value, decision);
    input.value = problem.textContent = "";
    show();
  } catch (error) {
    problem.textContent = plain(error.message);
  }
}

for (const choice of document.querySelectorAll("#add-rule button")) choice.addEventListener("click", add);

// @ts-check
// The answers that last until a run ends.

import { call } from "./api.js";
import { button, byId, clipped, fill, make, nameOf, number, toast } from "./dom.js";
import { isInUse, keepPlaces } from "./rows.js";

/** @typedef {{id: string, rule: string, decision: string, reason?: string, approver: string, run: string, name?: string}} Answer */
/** @typedef {{id: string, name: string, project: string, command: string[]}} Sandbox */

const maxShown = 200;
const list = /** @type {HTMLElement} */ (byId("answers"));
const count = /** @type {HTMLElement} */ (byId("answer-count"));
const more = /** @type {HTMLElement} */ (byId("more-answers"));

/** @type {(Answer & {gone?: true})[]} */
let shown = [];

export async function refreshAnswers() {
  /** @type {[{answers: Answer[]}, {sandboxes: Sandbox[]}] | null} */
  const replies = await Promise.all([call("GET", "/v1/answers"), call("GET", "/v1/sandboxes")]).catch(() => null);
  if (!replies) return; // the event stream reports a lost connection
  const [{ answers }, { sandboxes }] = replies;
  const names = new Map(sandboxes.map((sandbox) => [sandbox.id, nameOf(sandbox)]));
  const latest = answers.toReversed().map((answer) => ({ ...answer, name: answer.name || names.get(answer.run) || answer.run }));
  shown = keepPlaces(isInUse(list) ? shown : [], latest, ({ id }) => id).slice(0, maxShown);
  fill(list, shown, render);
  count.textContent = answers.length ? number(answers.length) : "";
  more.textContent = answers.length > maxShown ? "egressbox approvals answers lists the rest" : "newest first";
}

/** @param {Answer & {gone?: true}} answer */
function render(answer) {
  const allows = answer.decision === "run";
  const subject = `${allows ? "allow" : "deny"} ${answer.rule} for ${answer.name}`;
  return make(answer.gone ? "li.answer.gone" : "li.answer",
    allows ? make("span.tag.allowed", "allow") : make("span.tag.blocked", "deny"),
    make("div",
      make("code.host", answer.rule),
      clipped("span.hint", [answer.name, `by ${answer.approver}`, answer.reason].filter(Boolean).join(" · "))),
    !answer.gone && button(".quiet", "Withdraw", `Withdraw ${subject}`, () => withdraw(answer.id, subject)));
}

/**
 * @param {string} id
 * @param {string} subject
 */
async function withdraw(id, subject) {
  await call("DELETE", `/v1/answers/${encodeURIComponent(id)}`)
    .then(() => toast(`Withdrawn: ${subject}`), (/** @type {Error} */ error) => toast(error.message, true));
  await refreshAnswers();
}

import { call } from "./api.js";
import { byId, clipped, commandLine, lineage, make, nameOf, plain, target, toast } from "./dom.js";
import { notify, withdrawNotification } from "./notify.js";
import { holdsPlace, isAiming, settleTime } from "./pointer.js";
import { refreshRules } from "./rules.js";

// A question that has ended says how for this long at least.
const lingerTime = 2000;

const answers = [
  { decision: "once", key: "o", label: "Allow once", done: "Allowed once", style: ".primary" },
  { decision: "run", key: "r", label: "For this run", done: "Allowed for this run", networkOnly: true },
  { decision: "deny", key: "d", label: "Deny", done: "Denied", style: ".danger" },
  { decision: "save-project", key: "p", label: "Save for project", done: "Saved for the project", networkOnly: true },
  { decision: "save", key: "s", label: "Save", done: "Saved", networkOnly: true },
  { decision: "save-deny", key: "x", label: "Always deny", done: "Saved as denied", style: ".danger", networkOnly: true },
];

const actionNames = {
  push: "Push",
  openPullRequest: "Open a pull request",
  reviewOrMerge: "Review or merge",
  tracker: "Write to the issue tracker",
  otherWrite: "Change the repository",
};

const list = byId("questions");
const cards = new Map();

export function addQuestion(question) {
  if (cards.has(question.id)) return;
  const card = render(question);
  cards.set(question.id, card);
  const interrupted = [...list.children].find((old) => old.dataset.id === question.id && isTypedIn(old));
  if (interrupted) resumeTyping(interrupted, card);
  else list.append(card);
  notify(question.id, card.ariaLabel, () => card.focus());
  update();
}

// The card stays where it is, without its buttons, until sweep can take it away.
export function removeQuestion(id) {
  const card = cards.get(id);
  if (!card) return;
  cards.delete(id);
  withdrawNotification(id);
  if (card.contains(document.activeElement) && !isTypedIn(card)) card.focus({ preventScroll: true });
  card.classList.add("ended");
  card.endedAt = Date.now();
  card.querySelector(".outcome").textContent ||= card.endedAt >= card.expiresAt ? "Denied: no answer in time" : "No longer waiting";
  update();
}

// Only the run knows whether anything was still there to be allowed once.
export function noteAnswer({ id, decision, abandoned }) {
  const card = [...list.children].findLast(({ dataset }) => dataset.id === id);
  const answer = answers.find((known) => known.decision === decision);
  if (!card || !answer) return;
  if (card.sent !== answer) card.querySelector(".outcome").textContent = `Answered elsewhere: ${answer.label}`;
  else if (decision === "once") report(card, abandoned ? "Nothing was allowed, because the program had stopped waiting" : answer.done, card.subject);
}

export function clearQuestions() {
  for (const [id, card] of cards) {
    card.querySelector(".outcome").textContent = "The connection was lost";
    removeQuestion(id);
  }
  for (const card of [...list.children]) if (!isTypedIn(card)) card.remove();
}

// The rest of a reason must not turn into keys that answer another question.
const isTypedIn = (card) => card.querySelector(".reason") === document.activeElement;

/**
 * Puts a question that has come back in the place of its old card.
 * @param {HTMLElement} old
 * @param {HTMLElement} card
 */
function resumeTyping(old, card) {
  const { value, selectionStart, selectionEnd } = old.querySelector(".reason");
  old.replaceWith(card);
  Object.assign(card.querySelector(".reason"), { value, selectionStart, selectionEnd }).focus({ preventScroll: true });
}

function sweep() {
  const couldMislead = cards.size > 0 || isAiming();
  const keepsPlace = (card) => isTypedIn(card) || (couldMislead && (card.matches(":focus-visible") || holdsPlace(card)));
  const spent = [...list.children].filter((card) => Date.now() > card.endedAt + lingerTime && !keepsPlace(card));
  for (const card of spent) card.remove();
}

function render(question) {
  const { sandbox, program } = question;
  const dangerous = question.dangers?.length > 0;
  const { verb, subject, body } = describe(question);
  const choices = answers.filter((answer) => !answer.networkOnly || question.kind === "network");
  const card = make(dangerous ? "article.question.dangerous" : "article.question",
    make("div.asker",
      make("span.badge", dangerous ? "dangerous command" : question.kind),
      Object.assign(make("span.countdown"), { role: "timer" }),
      make("p", make("strong", nameOf(sandbox)), " ", make("span.verb", verb))),
    body,
    question.detail && make(dangerous ? "p.dangers" : "p.detail", question.detail),
    make("dl",
      fact("Repository", question.repository && make("code", question.repository)),
      fact("Refs", question.refs?.map((ref) => make("code.chip", ref))),
      fact("Program", program && [make("code", lineage(program)), make("span.hint", "by its own account, which can be false")]),
      fact("In", program?.dir && make("code", program.dir)),
      fact("Save writes", question.rule && make("code.chip", question.rule)),
      fact("Running", sandbox.command.length > 0 && clipped("code", commandLine(sandbox.command))),
      fact("Project", sandbox.project && make("code", sandbox.project))),
    Object.assign(make("input.reason"), {
      placeholder: "If you deny, tell the program why (optional)", ariaLabel: "A reason for a denial", maxLength: 300, autocomplete: "off",
      onkeydown: ({ key }) => key === "Enter" && toast("To send that reason, press Deny."),
    }),
    make("div.answers", make("p.outcome"), choices.map((answer) => {
      const style = dangerous ? { once: "", deny: ".danger.primary" }[answer.decision] : answer.style ?? "";
      const choice = make(`button${style}`, answer.label, make("kbd", answer.key.toUpperCase()));
      Object.assign(choice.dataset, { decision: answer.decision, key: answer.key });
      return Object.assign(choice, {
        type: "button", ariaLabel: answer.label, ariaKeyShortcuts: answer.key,
        onclick: (event) => (event.detail === 0 ? sendByKey : send)(card, question, answer),
      });
    })),
    make("div.fuse"));
  card.dataset.id = question.id;
  return Object.assign(card, {
    tabIndex: 0,
    ariaLabel: plain(`${nameOf(sandbox)} ${verb} ${subject}`),
    subject,
    shownAt: Date.now(),
    takesKeysAt: Date.now() + settleTime,
    expiresAt: Date.parse(question.expiresAt),
  });
}

function describe(question) {
  if (question.kind === "network") {
    const subject = target(question);
    return { verb: "wants to connect to", subject, body: make("h3", subject) };
  }
  if (question.kind === "command") {
    // The whole command is shown, above the buttons: no part can hide behind a scroll bar.
    const body = make("pre", (question.command ?? "").split("\n").map((line) => make("span", line)));
    return { verb: "wants to run", subject: "the command", body };
  }
  const subject = Object.hasOwn(actionNames, question.action) ? actionNames[question.action] : question.action;
  return { verb: "wants to", subject, body: make("h3", subject) };
}

const fact = (name, value) => value && make("div", make("dt", name), make("dd", value));

function report(card, outcome, subject) {
  card.querySelector(".outcome").textContent = outcome;
  toast(`${outcome}: ${subject}`);
}

async function send(card, question, answer) {
  if (!isOpen(card)) return;
  card.sent = answer;
  card.classList.add("sending");
  const reason = answer.decision.endsWith("deny") ? card.querySelector(".reason").value : undefined;
  try {
    await call("POST", `/v1/approvals/${encodeURIComponent(question.id)}`, { decision: answer.decision, reason });
    if (answer.decision !== "once") report(card, answer.done, answer.networkOnly ? question.rule : card.subject);
    removeQuestion(question.id);
    refreshRules();
  } catch (error) {
    toast(error.message, true);
    if (error.status === 500) card.querySelector(".outcome").textContent = "It holds for this run, but was not saved";
    card.classList.remove("sending");
  }
}

// The next question is picked at once, so that a quick second key finds it, unless it is dangerous.
function sendByKey(card, question, answer) {
  if (Date.now() < card.takesKeysAt) return toast("Nothing was done: that question has only just come up. Press the key again.", true);
  send(card, question, answer);
  const next = neighbour(card, 1);
  next?.focus();
  if (next?.matches(".dangerous")) next.takesKeysAt = Date.now() + settleTime;
}

const isOpen = (card) => !card.matches(".sending, .ended");

// Returns the open question after card, or before it, going round at the ends.
function neighbour(card, step) {
  const all = step > 0 ? [...list.children] : [...list.children].reverse();
  return [...all.slice(all.indexOf(card) + 1), ...all].find(isOpen);
}

function update() {
  byId("question-count").textContent = cards.size || "";
  document.title = cards.size ? `(${cards.size}) egressbox` : "egressbox";
}

function tick() {
  for (const [id, card] of cards) {
    const left = card.expiresAt - Date.now();
    const seconds = Math.max(0, Math.ceil(left / 1000));
    card.querySelector(".countdown").textContent = `Denied in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    card.querySelector(".fuse").style.width = `${Math.max(0, (100 * left) / (card.expiresAt - card.shownAt))}%`;
    card.classList.toggle("urgent", seconds <= 10);
    // A suspended run cannot say that its question has expired.
    if (left < -5000) removeQuestion(id);
  }
  sweep();
}

new MutationObserver(tick).observe(list, { childList: true });
setInterval(tick, 250);

// Keys answer only a question that the user has picked, so stray typing answers none.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox])")) return;
  const card = event.target.closest(".question");
  const key = event.key.toLowerCase();
  const answer = answers.find((known) => known.key === key);
  if (key === "j" || key === "k") neighbour(card, key === "j" ? 1 : -1)?.focus();
  else if (answer && !event.repeat && list.children.length > 0) press(card, answer);
});

function press(card, answer) {
  const choice = card?.querySelector(`[data-decision="${answer.decision}"]`);
  if (!card) toast("Pick a question first, with J or K.");
  else if (!isOpen(card)) toast("That question has ended. Pick another with J or K.", true);
  else if (!choice) toast(`This question does not take “${answer.label}”.`, true);
  else choice.click();
}

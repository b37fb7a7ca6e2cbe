import { call } from "./api.js";
import { byId, clipped, commandLine, make, plain, target, toast } from "./dom.js";
import { refreshRules } from "./rules.js";

// What has just appeared or moved takes no click for this long, so that one
// meant for a question cannot land on another, or on an Allow button below.
const settleTime = 500;

const answers = [
  { decision: "once", key: "o", label: "Allow once", done: "Allowed once", style: ".primary" },
  { decision: "run", key: "r", label: "For this run", done: "Allowed for this run", networkOnly: true },
  { decision: "save-project", key: "p", label: "Save for project", done: "Saved for the project", networkOnly: true },
  { decision: "save", key: "s", label: "Save", done: "Saved", networkOnly: true },
  { decision: "deny", key: "d", label: "Deny", done: "Denied", style: ".danger" },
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
  list.append(card);
  hold(card);
  update();
}

export function removeQuestion(id) {
  const card = cards.get(id);
  if (!card) return;
  for (let next = card.nextElementSibling; next; next = next.nextElementSibling) hold(next);
  cards.delete(id);
  card.remove();
  update();
}

export function clearQuestions() {
  cards.clear();
  list.replaceChildren();
  update();
}

function hold(element) {
  element.classList.add("held");
  clearTimeout(element.holdTimer);
  element.holdTimer = setTimeout(() => element.classList.remove("held"), settleTime);
}

function render(question) {
  const { sandbox } = question;
  const dangerous = question.dangers?.length > 0;
  const { verb, subject, body } = describe(question);
  const choices = answers.filter((answer) => !answer.networkOnly || question.kind === "network");
  const card = make(dangerous ? "article.question.dangerous" : "article.question",
    make("div.asker",
      make("span.badge", dangerous ? "dangerous command" : question.kind),
      clipped("strong", sandbox.name || sandbox.id),
      make("span.verb", verb),
      Object.assign(make("span.countdown"), { role: "timer" })),
    body,
    question.detail && make("p.detail", question.detail),
    make("dl",
      fact("Repository", question.repository && make("code", question.repository)),
      fact("Refs", question.refs?.map((ref) => make("code.chip", ref))),
      fact("Save writes", question.rule && make("code.chip", question.rule)),
      fact("Running", sandbox.command.length > 0 && clipped("code", commandLine(sandbox.command))),
      fact("Project", sandbox.project && clipped("code", sandbox.project))),
    make("div.answers", choices.map((answer) => {
      const style = dangerous ? { once: "", deny: ".danger.primary" }[answer.decision] : answer.style ?? "";
      const choice = make(`button${style}`, answer.label, make("kbd", answer.key.toUpperCase()));
      Object.assign(choice.dataset, { decision: answer.decision, key: answer.key });
      return Object.assign(choice, {
        type: "button", ariaLabel: answer.label, ariaKeyShortcuts: answer.key,
        onclick: () => send(card, question, answer, subject),
      });
    })),
    make("div.fuse"));
  card.dataset.id = question.id;
  return Object.assign(card, {
    tabIndex: 0,
    ariaLabel: plain(`${sandbox.name || sandbox.id} ${verb} ${subject}`),
    shownAt: Date.now(),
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
    const body = [
      make("pre", (question.command ?? "").split("\n").map((line) => make("span", line))),
      question.dangers && make("ul.dangers", question.dangers.map((danger) => make("li", danger))),
    ];
    return { verb: "wants to run", subject: "the command", body };
  }
  const subject = Object.hasOwn(actionNames, question.action) ? actionNames[question.action] : question.action;
  return { verb: "wants to", subject, body: make("h3", subject) };
}

const fact = (name, value) => value && make("div", make("dt", name), make("dd", value));

async function send(card, question, answer, subject) {
  if (card.matches(".held, .sending") || document.body.dataset.state !== "live") return;
  card.classList.add("sending");
  try {
    await call("POST", `/v1/approvals/${encodeURIComponent(question.id)}`, { decision: answer.decision });
    toast(`${answer.done}: ${answer.networkOnly ? question.rule : subject}`);
    removeQuestion(question.id);
    refreshRules();
  } catch (error) {
    toast(error.message, true);
    card.classList.remove("sending");
  }
}

function update() {
  hold(document.querySelector(".columns"));
  byId("question-count").textContent = cards.size || "";
  byId("no-questions").hidden = cards.size > 0;
  byId("key-help").hidden = cards.size === 0;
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
}

new MutationObserver(tick).observe(list, { childList: true });
setInterval(tick, 250);

// Keys answer only a question that the user has picked, so stray typing answers none.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox])")) return;
  const card = event.target.closest(".question");
  const key = event.key.toLowerCase();
  if (key === "j") (card?.nextElementSibling ?? list.firstElementChild)?.focus();
  else if (key === "k") (card?.previousElementSibling ?? list.lastElementChild)?.focus();
  else if (card && !event.repeat) [...card.querySelectorAll("button")].find((choice) => choice.dataset.key === key)?.click();
});

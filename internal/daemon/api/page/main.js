import { refreshActivity } from "./activity.js";
import { refreshAnswers } from "./answers.js";
import { follow, forgetSession, hasSession, onSessionChange, signIn } from "./api.js";
import { byId } from "./dom.js";
import { addQuestion, clearQuestions, noteAnswer, removeQuestion } from "./questions.js";
import { refreshRules } from "./rules.js";

const retryDelay = 1000;
const statusText = { connecting: "Connecting", live: "Live", offline: "Disconnected", "signed-out": "Signed out" };

let connection = new AbortController();
let refreshTimer = null;

function setState(state) {
  document.body.dataset.state = state;
  byId("status").textContent = statusText[state];
}

const isLive = () => document.body.dataset.state === "live";

// However fast decisions come, the tables are fetched a few times a second at most.
function refreshSoon(delay = 200) {
  refreshTimer ??= setTimeout(async () => {
    await refreshActivity().catch(() => {}); // the event stream reports a lost connection
    refreshTimer = null;
  }, delay);
}

function handle(name, data) {
  if (name === "question") addQuestion(data);
  else if (name === "closed") removeQuestion(data.id);
  else if (name === "decision") refreshSoon();
  else if (name === "withdrawn") refreshAnswers();
  else if (name === "answer") {
    noteAnswer(data);
    if (data.decision !== "once") refreshAnswers();
    if (data.decision.startsWith("save")) refreshRules();
  } else if (name === "ready") {
    setState("live");
    refreshSoon(0);
    refreshRules();
    refreshAnswers();
  }
}

async function stayConnected() {
  connection.abort();
  connection = new AbortController();
  const { signal } = connection;
  setState("connecting");
  while (!signal.aborted) {
    const error = await follow(signal, handle).catch((failure) => failure);
    if (signal.aborted) return;
    if (error?.status === 401) return signOut("The session has ended.");
    setState("offline");
    clearQuestions(); // the next stream starts with those that are still open
    await new Promise((resume) => setTimeout(resume, retryDelay));
  }
}

function signOut(why = "") {
  connection.abort();
  forgetSession();
  clearQuestions();
  setState("signed-out");
  byId("sign-in-error").textContent = why;
  byId("token").focus();
}

async function start(code) {
  const refusal = code && await signIn(code).catch((error) => `Cannot sign in: ${error.message}.`);
  if (hasSession()) stayConnected();
  else signOut(refusal || "");
}

function startFromLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  history.replaceState(null, "", "/");
  start(code);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  start(byId("token").value);
  byId("token").value = "";
});
byId("sign-out").addEventListener("click", () => signOut());
addEventListener("hashchange", startFromLink);
onSessionChange(() => (hasSession() ? stayConnected() : signOut("You signed out in another tab.")));
document.addEventListener("rules", () => refreshSoon(0));
setInterval(() => isLive() && !document.hidden && refreshSoon(), 2000);
setInterval(() => isLive() && !document.hidden && refreshRules(), 5000);
setInterval(() => isLive() && !document.hidden && refreshAnswers(), 5000);
startFromLink();

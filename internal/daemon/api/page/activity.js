import { call } from "./api.js";
import { button, byId, clipped, commandLine, fill, make, number, target, toast } from "./dom.js";
import { isAllowed, saveRule } from "./rules.js";

const reasons = {
  allowlist: "on the allowlist",
  approved: "approved",
  open: "network is open",
  not_listed: "not listed",
  denylist: "on the denylist",
  declined: "declined",
  timeout: "no answer in time",
  private_address: "private address",
  name_mismatch: "name mismatch",
  invalid_host: "invalid host",
  network_off: "network is off",
  limit: "over a limit",
  request_rule: "request rule",
  wrong_token: "wrong token",
};

let activity = { recent: [], blocked: [], minutes: [] };
let names = new Map();

export async function refreshActivity() {
  const [latest, { sandboxes }] = await Promise.all([call("GET", "/v1/activity"), call("GET", "/v1/sandboxes")]);
  activity = latest;
  // A run's name is kept for as long as a decision of its is on show.
  names = new Map([
    ...activity.recent.map(({ run }) => [run, names.get(run)]),
    ...sandboxes.map(({ id, name }) => [id, name]),
  ]);
  showDecisions();
  showChart();
  showBlocked();
  showSandboxes(sandboxes);
}

function showDecisions() {
  const shown = activity.recent
    .filter(({ decision }) => decision === "blocked" || !byId("only-blocked").checked)
    .map((decision) => ({ ...decision, name: names.get(decision.run) || decision.run }));
  fill(byId("decisions"), shown, (row) => make("li.decision",
    make("time.hint", new Date(row.time).toLocaleTimeString("en-GB")),
    make({ allowed: "span.tag.allowed", blocked: "span.tag.blocked" }[row.decision] ?? "span.tag", row.decision),
    make("div.line", make("code.host", row.host ? target(row) : "no valid host"), row.count > 1 && make("span.hint", `×${number(row.count)}`)),
    clipped("span.hint.why", [row.via === "dns" && "look-up", reasons[row.reason] ?? row.reason, row.detail].filter(Boolean).join(" · ")),
    clipped("span.hint.who", row.name)));
}

function showChart() {
  const counts = activity.minutes.map(({ blocked }) => blocked);
  const total = counts.reduce((sum, count) => sum + count, 0);
  const tallest = Math.max(1, ...counts);
  const chart = byId("chart");
  fill(chart, activity.minutes.map(({ start, blocked }) => ({ start, blocked, tallest })), ({ start, blocked }) => {
    const bar = make(blocked ? "span.some" : "span");
    bar.style.height = `${(100 * blocked) / tallest}%`;
    bar.title = `${new Date(start).toLocaleTimeString("en-GB", { timeStyle: "short" })}: ${number(blocked)} blocked`;
    return bar;
  });
  byId("chart-total").textContent = `${number(total)} blocked`;
  chart.ariaLabel = `Blocks for each minute: ${number(total)} in the last 30`;
}

function showBlocked() {
  const list = byId("blocked");
  let rows = activity.blocked;
  // Rows keep their places under the pointer or the focus, so that Allow cannot slide onto another host.
  if (list.matches(":hover, :focus-within") && list.children.length > 0) {
    rows = [...list.children].map(({ row }) => rows.find(({ rule }) => rule === row.rule) ?? row);
  }
  const most = Math.max(...rows.map(({ count }) => count));
  fill(list, rows.map(({ rule, allowable }) => ({ rule, allowable, allowed: isAllowed(rule) })), ({ rule, allowable, allowed }) =>
    make("li.offender",
      make("div", make("div.line", make("code.host", rule), make("span.hint.clip.why")), make("div.share")),
      make("strong.times"),
      allowable && allowed ? make("span.tag.allowed", "allowed")
        : allowable ? button(".small", "Allow", `Allow ${rule}`, () => saveRule(rule, "allow").catch((error) => toast(error.message, true)))
          : make("span")));
  rows.forEach((row, i) => {
    const item = Object.assign(list.children[i], { row });
    item.querySelector(".why").textContent = reasons[row.reason] ?? row.reason;
    item.querySelector(".times").textContent = number(row.count);
    item.querySelector(".share").style.width = `${(100 * row.count) / most}%`;
  });
}

function showSandboxes(sandboxes) {
  byId("sandbox-count").textContent = sandboxes.length || "";
  fill(byId("sandboxes"), sandboxes.map((sandbox) => ({ ...sandbox, age: age(sandbox.startedAt) })), (sandbox) => make("li.sandbox",
    make("div.line", clipped("strong", sandbox.name || sandbox.id), clipped("span.hint", sandbox.project)),
    make("span.hint.figures", `${number(sandbox.allowed)} allowed · ${number(sandbox.blocked)} blocked · ${number(sandbox.connections)} open`),
    clipped("code.hint", commandLine(sandbox.command)),
    make("span.hint.figures", `↑ ${size(sandbox.sentBytes)} · ↓ ${size(sandbox.receivedBytes)} · ${sandbox.age}`)));
}

function age(since) {
  const minutes = Math.floor((Date.now() - Date.parse(since)) / 60000);
  return minutes < 1 ? "just started" : minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

byId("only-blocked").addEventListener("change", showDecisions);
document.addEventListener("rules", showBlocked);

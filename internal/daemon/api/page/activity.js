import { call } from "./api.js";
import { button, byId, clipped, commandLine, fill, lineage, make, nameOf, number, plain, target, toast } from "./dom.js";
import { isInUse, keepPlaces } from "./rows.js";
import { saveRule } from "./rules.js";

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
  not_tcp: "UDP is not carried",
};

const commandReasons = { ...reasons, denylist: "refused", not_listed: "nobody to ask" };

const maxBlockedShown = 100;
const search = byId("find-blocked");

let activity = { recent: [], commands: [], sandboxes: [], blocked: [], unlisted: [], minutes: [] };
const hostsShown = { blocked: { find: "", rows: [] }, unlisted: { find: "", rows: [] } };

export async function refreshActivity() {
  const find = search.value;
  const query = new URLSearchParams({ find, limit: maxBlockedShown });
  const [latest, { sandboxes }] = await Promise.all([call("GET", `/v1/activity?${query}`), call("GET", "/v1/sandboxes")]);
  if (find !== search.value) return;
  activity = latest;
  showDecisions();
  showChart();
  showHosts("blocked", find);
  showHosts("unlisted", find);
  if (activity.unlistedTotal) byId("unlisted-panel").hidden = false;
  showSandboxes(sandboxes);
}

function showDecisions() {
  const names = new Map(activity.sandboxes.map((sandbox) => [sandbox.id, nameOf(sandbox)]));
  const shown = [...activity.recent, ...activity.commands]
    .filter(({ decision }) => decision === "blocked" || !byId("only-blocked").checked)
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time))
    .map((decision) => ({ ...decision, name: names.get(decision.run) || decision.run }));
  fill(byId("decisions"), shown, (row) => make("li.decision",
    make("time.hint", new Date(row.time).toLocaleTimeString("en-GB")),
    make({ allowed: "span.tag.allowed", blocked: "span.tag.blocked" }[row.decision] ?? "span.tag", row.decision),
    make("div.line",
      "command" in row ? clipped("code", `$ ${row.command}`) : make("code.host", row.host ? target(row) : "no valid host"),
      row.count > 1 && make("span.hint", `×${number(row.count)}`)),
    clipped("span.hint.why", explain(row)),
    make("span.hint.who", row.name)));
}

function explain(row) {
  const reason = ("command" in row ? commandReasons : reasons)[row.reason] ?? row.reason;
  return [row.via === "dns" && "look-up", reason, row.approver && `by ${row.approver}`, row.explanation, row.detail, row.process && lineage(row.process)].filter(Boolean).join(" · ");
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

// The kind is "blocked" or "unlisted".
function showHosts(kind, find) {
  const list = byId(kind);
  const staying = isInUse(list) && find === hostsShown[kind].find ? hostsShown[kind].rows : [];
  const rows = keepPlaces(staying, activity[kind], ({ rule }) => rule).slice(0, 2 * maxBlockedShown);
  hostsShown[kind] = { find, rows };
  const most = Math.max(...rows.map(({ count }) => count));
  fill(list, rows.map(({ rule, now }) => ({ rule, decision: now?.decision })), ({ rule, decision }) =>
    make("li.offender",
      make("div", make("code.host", rule), make("span.hint.clip.why"), make("div.share")),
      make("strong.times"),
      decision === "allowed" ? make("span.tag.allowed", "allowed")
        : decision === "deferred" ? button(".small", "Allow", `Allow ${rule}`, () => saveRule(rule, "allow").catch((error) => toast(error.message, true)))
          : make("span")));
  rows.forEach((row, i) => {
    const item = list.children[i];
    const why = standing(row.now ?? { reason: row.reason });
    Object.assign(item.querySelector(".why"), { textContent: why, title: plain(row.now?.source ?? why) });
    item.querySelector(".times").textContent = number(row.count);
    item.querySelector(".share").style.width = `${(100 * row.count) / most}%`;
  });
  const more = activity[`${kind}Total`] - activity[kind].length;
  byId(`no-${kind}`).textContent = find ? `No ${kind} host has that text.` : `Nothing has been ${kind}.`;
  byId(`more-${kind}`).textContent = [
    more > 0 && `${number(more)} more. Type to find one.`,
    activity[`${kind}Dropped`] && `The rarest are only in egressbox log${kind === "blocked" ? " --blocked" : ""}.`,
  ].filter(Boolean).join(" ");
}

function standing({ reason, rule, source }) {
  if (reason === "not_listed" && source) return "outside a strict allowlist";
  return [reasons[reason] ?? reason, rule].filter(Boolean).join(": ");
}

function showSandboxes(sandboxes) {
  byId("sandbox-count").textContent = sandboxes.length || "";
  fill(byId("sandboxes"), sandboxes.map((sandbox) => ({ ...sandbox, age: age(sandbox.startedAt) })), (sandbox) => make("li.sandbox",
    make("div.line", make("strong", nameOf(sandbox)), make("span.hint", sandbox.project)),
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
search.addEventListener("input", () => refreshActivity().catch(() => {}));

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { curl, greeting, hosts, newProject, open, recorder, settingsFile } from "./fixture.js";

const reasons = (result) => result.blocked.map((block) => block.reason);

test("with no onQuestion, a new host is blocked at once", async (t) => {
  const box = await open(t);
  assert.deepEqual(reasons(await box.exec(curl(hosts.untouched))), ["not_listed"]);
});

test("a host that is approved for the run is asked about once", async (t) => {
  const [asked, events] = [[], recorder()];
  const box = await open(t, { name: "task", onEvent: events.add, onQuestion: async (question) => (asked.push(question), "run") });
  for (let i = 0; i < 3; i++) assert.equal((await box.exec(curl(hosts.reached))).stdout, greeting);
  assert.deepEqual(
    asked.map(({ kind, host, port, sandbox }) => [kind, host, port, sandbox.id, sandbox.name]),
    [["network", hosts.reached, 443, box.id, "task"]],
  );
  await box.close();
  const decisions = events.items.filter((event) => event.type === "decision");
  assert.deepEqual(decisions.map((event) => event.reason), ["approved", "approved", "approved"]);
  assert.deepEqual([events.items[0].type, events.items.at(-1).type], ["started", "exit"]);
});

for (const [fault, onQuestion] of Object.entries({
  throws: () => assert.fail("no window"),
  rejects: () => Promise.reject(null),
  "returns nothing": () => undefined,
  "returns true": () => true,
  "returns another word": () => "yes",
  "returns only a reason": () => ({ reason: "yes" }),
  "returns a reason that is no text": () => ({ decision: "run", reason: {} }),
  "returns a long text": () => "run".repeat(5000),
})) {
  test(`an onQuestion that ${fault} denies, with a warning`, async (t) => {
    const notices = [];
    const box = await open(t, { onQuestion, onNotice: (text) => notices.push(text) });
    assert.deepEqual(reasons(await box.exec(curl(hosts.untouched))), ["declined"]);
    assert.match(notices.join("\n"), /onQuestion failed|the answer "yes"/);
  });
}

test("a reason reaches the client, however long it is", async (t) => {
  const events = recorder();
  const onQuestion = () => ({ decision: "deny", reason: `Use the mirror ${"\0".repeat(5000)}`, approver: `on-call${"\0".repeat(5000)}` });
  const box = await open(t, { onQuestion, onEvent: events.add });
  const { stdout, blocked } = await box.exec(["curl", "-sS", hosts.untouched]);
  assert.match(stdout, /The approver said: "Use the mirror/);
  assert.match(blocked[0].explanation, /^Use the mirror/);
  assert.match((await events.find((event) => event.reason === "declined")).approver, /^answers:on-call/);
  const refused = await box.exec({ shell: "git reset --hard" });
  assert.equal(refused.status, 126);
  assert.match(refused.error, /Use the mirror/);
});

test("a late answer allows nothing", async (t) => {
  const late = recorder();
  const onQuestion = async (question, closed) => {
    await once(closed, "abort");
    late.add(question);
    return "save";
  };
  const box = await open(t, { cwd: newProject({ approvals: { timeout: "200ms" } }), onQuestion });
  assert.deepEqual(reasons(await box.exec(curl(hosts.untouched))), ["timeout"]);
  assert.deepEqual(reasons(await box.exec(curl(hosts.untouched))), ["timeout"]);
  await box.close();
  assert.equal(late.items.length, 2);
  assert.ok(!readFileSync(settingsFile(), "utf8").includes(hosts.untouched));
});

test("an open question closes with its sandbox", async (t) => {
  const signals = recorder();
  const box = await open(t, { onQuestion: (_, closed) => new Promise(() => signals.add(closed)) });
  const running = box.exec(curl(hosts.untouched));
  const closed = await signals.find(() => true);
  assert.equal(closed.aborted, false);
  await box.close();
  assert.equal(closed.aborted, true);
  assert.notEqual((await running).status, 0);
});

test("a dangerous string runs only after once", async (t) => {
  const [cwd, answers, asked] = [newProject(), ["run", "once"], []];
  mkdirSync(join(cwd, "build"));
  const box = await open(t, { cwd, onNotice() {}, onQuestion: (question) => (asked.push(question), answers.shift()) });
  assert.equal((await box.exec({ shell: "rm -rf build" })).status, 126);
  assert.ok(existsSync(join(cwd, "build")));
  assert.equal((await box.exec({ shell: "rm -rf build" })).status, 0);
  assert.ok(!existsSync(join(cwd, "build")));
  assert.deepEqual([asked[0].kind, asked[0].command, asked[0].dangers], ["command", "rm -rf build", ["recursive_rm"]]);
});

test("an answer that cannot be saved holds for the run, with a warning", async (t) => {
  const notices = [];
  const box = await open(t, { onQuestion: () => "save", onNotice: (text) => notices.push(text) });
  writeFileSync(settingsFile(), "{ damaged");
  for (let i = 0; i < 2; i++) assert.equal((await box.exec(curl(hosts.reached))).stdout, greeting);
  await box.close();
  assert.match(notices.join("\n"), /the answer "save"/);
});

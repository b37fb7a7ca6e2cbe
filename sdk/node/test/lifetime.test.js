import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process, { env, execPath, kill } from "node:process";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { clearInterval, setInterval } from "node:timers";
import { promisify } from "node:util";
import { start } from "egressbox";
import { liveSandboxes, newProject, open } from "./fixture.js";

/** Starts another Node, in a process group of its own, whose script has `start` and `cwd`. */
function hostApp(t, script, cwd = newProject()) {
  const source = `import { start } from "egressbox"; const cwd = ${JSON.stringify(cwd)}; ${script}`;
  const child = spawn(execPath, ["--input-type=module", "-e", source], { detached: true });
  t.after(() => child.kill("SIGKILL"));
  const ended = Promise.all([once(child, "close"), text(child.stderr)]).then(([[status], stderr]) => ({ status, stderr }));
  return { child, ended };
}

/** A wait for `box.closed` alone would let Node exit. */
function keepAlive(t) {
  const timer = setInterval(() => {}, 60_000);
  t.after(() => clearInterval(timer));
}

function setPath(t, path) {
  const old = env.PATH;
  env.PATH = path;
  t.after(() => (env.PATH = old));
}

test("a missing binary is named", async (t) => {
  const binary = execFileSync("sh", ["-c", "command -v egressbox"], { encoding: "utf8" }).trim();
  await assert.rejects(start({ binary: "/no/egressbox" }), /names no program: \/no\/egressbox/);
  setPath(t, env.PATH.split(":").filter((folder) => !existsSync(join(folder, "egressbox"))).join(":"));
  await assert.rejects(start(), /egressbox is not on PATH/);
  assert.equal((await (await open(t, { binary })).exec(["true"])).status, 0);
});

test("an egressbox that a command left in node_modules is not run", async (t) => {
  const cwd = newProject();
  mkdirSync(join(cwd, "node_modules/.bin"), { recursive: true });
  writeFileSync(join(cwd, "node_modules/.bin/egressbox"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  setPath(t, `${cwd}/node_modules/.bin:${env.PATH}`);
  assert.equal((await (await open(t, { cwd })).exec(["true"])).status, 0);
});

test("a failed start has egressbox's message", async (t) => {
  const [cwd, notices] = [newProject(), []];
  const failing = (options) => start({ cwd, onNotice: (line) => notices.push(line), ...options });
  await open(t, { cwd, name: "taken" });
  await assert.rejects(failing({ name: "taken" }), /did not start: .*taken/);
  await assert.rejects(failing({ args: ["--no-such-flag"] }), /did not start: unknown flag: --no-such-flag/);
  await assert.rejects(failing({ cwd: "/no/folder" }), /did not start: cannot use the working folder/);
  await assert.rejects(failing({ cwd: "" }), /needs a value/);
  await assert.rejects(failing({ denny: ["example.com"] }), /unknown option: denny/);
  assert.deepEqual([liveSandboxes().length, notices], [1, []]);
});

test("an unknown format ends the sandbox", async () => {
  const binary = join(newProject(), "later");
  writeFileSync(binary, `#!/bin/sh\necho '{"v":2,"type":"started","run":"a"}' >&3; cat\n`, { mode: 0o755 });
  await assert.rejects(start({ binary }), /format that this client does not know/);
});

test("a signal gives up the start, or closes the sandbox", async (t) => {
  const [cwd, early, late] = [newProject(), new AbortController(), new AbortController()];
  const starting = start({ cwd, signal: early.signal });
  early.abort(new Error("never mind"));
  await assert.rejects(starting, /never mind/);
  const box = await open(t, { cwd, signal: late.signal });
  late.abort();
  assert.deepEqual([await box.closed, liveSandboxes()], [{ status: 0 }, []]);
});

test("close ends what runs, and refuses what comes later", async (t) => {
  const listeners = process.listenerCount("beforeExit");
  const box = await open(t);
  assert.deepEqual(liveSandboxes().map(({ id }) => id), [box.id]);
  const child = box.spawn(["sh", "-c", "echo; sleep 600"]);
  const exited = once(child, "exit");
  await once(child.stdout, "data");
  await Promise.all([box.close(), box.close()]);
  assert.deepEqual([await exited, liveSandboxes(), process.listenerCount("beforeExit")], [[137, null], [], listeners]);
  await assert.rejects(box.exec(["true"]), /has ended/);
  await assert.rejects(box.publish(80), /has ended/);
  assert.throws(() => box.spawn(["true"]), /has ended/);
});

test("close kills an owner that does not end", async (t) => {
  const notices = [];
  const box = await open(t, { onNotice: (line) => notices.push(line) });
  kill(liveSandboxes()[0].pid, "SIGSTOP");
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const closing = box.close();
  t.mock.timers.tick(30_000);
  await closing;
  assert.match(notices[0], /has not ended in 30 s/);
  assert.equal((await box.closed).status, 137);
});

test("a sandbox that has to stop says why", async (t) => {
  const cwd = newProject({ filesystem: { denyRead: ["secret"] } });
  for (const name of ["secret", "new"]) writeFileSync(join(cwd, name), name);
  const box = await open(t, { cwd, onNotice() {} });
  keepAlive(t);
  renameSync(join(cwd, "new"), join(cwd, "secret"));
  const { status, error } = await box.closed;
  assert.deepEqual([status, /secret/.test(error)], [137, true]);
  await assert.rejects(box.exec(["true"]), /has ended: .*secret/);
});

test("a sandbox that is stopped from outside has no error, and one that is killed has a warning", async (t) => {
  const [cwd, notices] = [newProject(), []];
  keepAlive(t);
  const stopped = await open(t, { cwd });
  await promisify(execFile)("egressbox", ["stop", stopped.id]);
  assert.deepEqual(await stopped.closed, { status: 0 });
  const killed = await open(t, { cwd, onNotice: (line) => notices.push(line) });
  kill(liveSandboxes()[0].pid, "SIGKILL");
  assert.deepEqual(await killed.closed, { status: 137, error: notices[0] });
  await assert.rejects(killed.exec(["true"]), /has ended: .*was killed/);
});

for (const [how, script] of Object.entries({
  "has no onNotice": "const box = await start({ cwd });",
  "has an onNotice that throws": "const box = await start({ cwd, onNotice() { throw new Error('no window'); } });",
  "has an onEvent that rejects": "const box = await start({ cwd, async onEvent() { throw new Error('no window'); } });",
})) {
  test(`a host app that ${how}, and never closes, exits with the last warnings`, async (t) => {
    const { status, stderr } = await hostApp(t, `${script} await box.exec({ shell: "sleep 600 >&- 2>&- & touch .envrc" });`).ended;
    assert.deepEqual([status, liveSandboxes()], [0, []], stderr);
    assert.match(stderr, /^egressbox: .*\.envrc/m);
  });
}

test("a warning of weaker protection reaches onNotice", async (t) => {
  const notices = [];
  const box = await open(t, { args: ["--backend", "app"], onNotice: (line) => notices.push(line) });
  await box.close();
  assert.match(notices.join("\n"), /app/);
});

test("Ctrl-C is the host app's to handle", async (t) => {
  const { child, ended } = hostApp(t, `
    const box = await start({ cwd });
    process.stdin.resume();
    process.on("SIGINT", async () => process.exit((await box.exec({ shell: "exit 7" })).status));
    console.log();`);
  await once(child.stdout, "data");
  kill(-child.pid, "SIGINT");
  assert.deepEqual(await ended, { status: 7, stderr: "" });
});

test("SIGKILL of the host app ends its sandbox, though another child of it lives", async (t) => {
  const cwd = newProject();
  const { child } = hostApp(t, `
    const box = await start({ cwd, onQuestion: () => "deny" });
    const other = (await import("node:child_process")).spawn("sleep", ["600"], { stdio: "ignore" });
    const holder = box.spawn(["setsid", "-w", "flock", "lock", "sh", "-c", "echo; sleep 600"]);
    holder.stdout.once("data", () => console.log(String(other.pid)));`, cwd);
  const other = Number(await once(child.stdout, "data"));
  t.after(() => kill(other));
  const [{ pid }] = liveSandboxes();
  assert.throws(() => execFileSync("flock", ["-n", join(cwd, "lock"), "true"]), { status: 1 });
  child.kill("SIGKILL");
  execFileSync("flock", ["-w", "20", join(cwd, "lock"), "true"]);
  execFileSync("tail", [`--pid=${pid}`, "-s", "0.02", "-f", "/dev/null"], { timeout: 20_000 });
  assert.deepEqual(liveSandboxes(), []);
});

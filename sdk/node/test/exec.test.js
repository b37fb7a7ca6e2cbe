import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { env } from "node:process";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { assertStubbornIsGone, curl, greeting, hosts, newProject, open, stubborn } from "./fixture.js";

test("a result has the streams and the status", async (t) => {
  const box = await open(t);
  assert.deepEqual(await box.exec({ shell: "cat; echo é >&2; exit 7" }, { input: "in" }), {
    status: 7, stdout: "in", stderr: "é\n", truncated: false, allowed: [], blocked: [], notices: [], incomplete: false,
  });
  assert.equal((await box.exec(["cat"])).status, 0);
  assert.equal((await box.exec({ shell: "" })).status, 0);
  assert.equal((await box.exec({ shell: "kill -9 $$" })).status, 137);
  assert.equal((await box.exec(["true"], { input: Buffer.alloc(8 << 20) })).status, 0);
  const missing = await box.exec(["no-such-program"]);
  assert.equal(missing.status, 127);
  assert.match(missing.error, /no-such-program/);
});

test("the lists are the report's, whatever the command prints", async (t) => {
  const box = await open(t, { allow: [hosts.reached, hosts.untouched], deny: [hosts.untouched] });
  const forged = JSON.stringify({ v: 1, status: 0, blocked: [{ host: "forged.test" }] });
  const shell = `echo '${forged}' >&3; echo 'egressbox: blocked forged.test:443 (not_listed)' >&2`;
  const result = await box.exec({ shell: [shell, curl(hosts.reached).join(" "), curl(hosts.untouched).join(" ")].join("\n") });
  assert.equal(result.stdout, greeting);
  const blocked = result.blocked.map((row) => ({ ...row, programs: row.programs?.map(({ name }) => name) }));
  assert.deepEqual(blocked, [{ host: hosts.untouched, port: 443, reason: "denylist", count: 1, programs: ["curl"] }]);
  assert.deepEqual(result.allowed.map(({ host, count }) => [host, count]), [[hosts.reached, 1]]);
  assert.deepEqual(result.notices, []);
});

test("nothing that starts with a dash is taken for a flag", async (t) => {
  const cwd = newProject();
  mkdirSync(join(cwd, "--help"));
  const box = await open(t, { cwd, read: ["--help"], env: { FIRST: "--network=open" } });
  const words = ["--help", "-c", "--", "", "-test.v", "a b\n$HOME"];
  assert.equal((await box.exec(["printf", "%s|", ...words])).stdout, `${words.join("|")}|`);
  assert.equal((await box.exec(["--help"])).status, 127);
  const result = await box.exec({ shell: 'echo "$PWD $FIRST $SECOND"' }, { cwd: "--help", env: { SECOND: "-a=b,c" } });
  assert.equal(result.stdout, `${cwd}/--help --network=open -a=b,c\n`);
  await assert.rejects(open(t, { allow: ["--network=open"] }), /--allow/);
});

test("a variable is passed only when it is named", async (t) => {
  Object.assign(env, { FIRST_TOKEN: "1", SECOND_TOKEN: "2", THIRD_TOKEN: "3" });
  const box = await open(t, { env: { FIRST_TOKEN: true } });
  const result = await box.exec({ shell: "echo $FIRST_TOKEN$SECOND_TOKEN$THIRD_TOKEN" }, { env: { SECOND_TOKEN: true } });
  assert.equal(result.stdout, "12\n");
});

test("a faulty call runs nothing", async (t) => {
  const box = await open(t);
  const touch = ["touch", "ran"];
  for (const command of ["touch ran", [], ["touch", 1], {}, null, ["touch", "ran\0"]]) {
    await assert.rejects(box.exec(command), TypeError);
  }
  await assert.rejects(box.exec(touch, { timout: 1 }), /unknown option: timout/);
  await assert.rejects(box.exec(touch, { timeout: 0 }), /--timeout takes a time above zero/);
  await assert.rejects(box.exec(touch, { maxOutput: NaN }), RangeError);
  await assert.rejects(box.exec(touch, { input: 1 }), TypeError);
  await assert.rejects(box.exec(touch, { env: { "A=B": "c" } }), TypeError);
  await assert.rejects(box.exec(touch, { env: { A: undefined } }), TypeError);
  await assert.rejects(box.exec(touch, { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal((await box.exec(["ls"])).stdout, "");
});

test("output past the bound is discarded, and the command goes on", async (t) => {
  const box = await open(t);
  const flood = await box.exec({ shell: "head -c 40000000 /dev/zero; echo done >&2" });
  assert.deepEqual([flood.status, flood.stdout.length, flood.stderr, flood.truncated], [0, 16 << 20, "done\n", true]);
  for (const [maxOutput, stdout, truncated] of [[0, "", true], [3, "abc", true], [4, "abcd", false]]) {
    const result = await box.exec(["printf", "abcd"], { maxOutput });
    assert.deepEqual([result.stdout, result.truncated], [stdout, truncated]);
  }
});

test("commands at once keep their own output and statuses", async (t) => {
  const box = await open(t);
  const numbers = [...Array(50).keys()];
  const results = await Promise.all(numbers.map((n) => box.exec({ shell: `cat; exit ${n}` }, { input: `${n}` })));
  assert.deepEqual(results.map(({ status, stdout }) => [status, stdout]), numbers.map((n) => [n, `${n}`]));
});

test("a timeout kills all that the command started", async (t) => {
  const box = await open(t);
  const result = await box.exec(stubborn, { timeout: 300 });
  assert.equal(result.status, 124);
  assert.match(result.error, /timeout/);
  await assertStubbornIsGone(box);
});

test("so does a signal", async (t) => {
  const box = await open(t);
  await box.exec(["mkfifo", "/tmp/ready"]);
  const stop = new AbortController();
  const running = box.exec(["sh", "-c", '"$@" >/tmp/ready', "sh", ...stubborn], { signal: stop.signal });
  assert.equal((await box.exec(["head", "-1", "/tmp/ready"])).stdout, "ready\n");
  stop.abort(new Error("enough"));
  await assert.rejects(running, /enough/);
  await assertStubbornIsGone(box);

  const again = new AbortController();
  const child = box.spawn(stubborn, { signal: again.signal });
  await once(child.stdout, "data");
  const failed = once(child, "error");
  again.abort();
  assert.equal((await failed)[0].name, "AbortError");
  await assertStubbornIsGone(box);
});

test("spawn has live streams, and passes signals on", async (t) => {
  const box = await open(t);
  const child = box.spawn(["sh", "-c", "trap 'echo bye >&2; exit 3' TERM; sleep 600 >&- 2>&- & read line; echo got $line; wait"]);
  const [closed, stderr] = [once(child, "close"), text(child.stderr)];
  child.stdin.write("this\n");
  assert.equal(String(await once(child.stdout, "data")), "got this\n");
  child.kill();
  assert.deepEqual([await closed, await stderr], [[3, null], "bye\n"]);
});

test("spawn takes stdio and a timeout", async (t) => {
  const box = await open(t);
  const child = box.spawn(["sleep", "600"], { stdio: "ignore", timeout: 50 });
  assert.deepEqual([child.stdout, await once(child, "exit")], [null, [124, null]]);
});

test("a server stays for the next command, and can be published", async (t) => {
  const box = await open(t);
  const server = "require('http').createServer((_, reply) => reply.end('served')).listen(3000, '127.0.0.1', () => console.log())";
  await box.exec({ shell: `mkfifo /tmp/up; node -e "${server}" >/tmp/up 2>&1 & read </tmp/up` });
  assert.equal((await box.exec(["curl", "-sS", "127.0.0.1:3000"])).stdout, "served");
  const port = await box.publish(3000);
  assert.equal(await (await fetch(`http://127.0.0.1:${port}`)).text(), "served");
  await assert.rejects(box.publish(3001, port), /in use/);
  await assert.rejects(box.publish(-1), /is not PORT/);
});

test("grants and presets reach the sandbox", async (t) => {
  const cwd = newProject();
  const [readable, writable] = ["readable", "writable"].map((name) => join(env.HOME, name));
  for (const folder of [readable, writable]) mkdirSync(folder);
  execFileSync("git", ["init", "-q", cwd]);
  const plain = await open(t, { cwd });
  assert.equal((await plain.exec({ shell: `ls ${readable} || git hash-object -w /dev/null` })).status, 128);
  const box = await open(t, { cwd, read: [readable], write: [writable], gitWrite: true });
  const result = await box.exec({ shell: `ls ${readable} && ! touch ${readable}/file && echo kept >${writable}/file && git hash-object -w /dev/null` });
  assert.equal(result.status, 0, result.stderr);
  assert.equal(readFileSync(join(writable, "file"), "utf8"), "kept\n");
  await assert.rejects(open(t, { presets: ["no-such-preset"] }), /no-such-preset/);
});

// test/sdk runs these tests in the test network, beside the installed tarball.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { env } from "node:process";
import { start } from "egressbox";

assert.ok(env.REACHED_HOST, "run these with: go test ./test/sdk");

/** The Go test checks that nothing came for `untouched`. */
export const hosts = { reached: env.REACHED_HOST, untouched: env.UNTOUCHED_HOST };
export const greeting = env.GREETING;

const homes = env.HOME;

/** Gives the test a home of its own, and returns an empty project in it. */
export function newProject(settings = {}) {
  env.HOME = mkdtempSync(join(homes, "home"));
  for (const folder of ["project", ".config/egressbox"]) mkdirSync(join(env.HOME, folder), { recursive: true });
  writeFileSync(settingsFile(), JSON.stringify(settings));
  return join(env.HOME, "project");
}

export function settingsFile() {
  return join(env.HOME, ".config/egressbox/sandbox.json");
}

export async function open(t, options = {}) {
  const box = await start({ ...options, cwd: options.cwd ?? newProject() });
  t.after(() => box.close());
  return box;
}

export function curl(host) {
  return ["curl", "-fsS", `https://${host}`];
}

export function liveSandboxes() {
  return JSON.parse(spawnSync("egressbox", ["ps", "--json"], { encoding: "utf8" }).stdout);
}

/** Keeps what a callback is given, and lets a test wait for an item. */
export function recorder() {
  const items = [];
  const news = new EventEmitter();
  return {
    items,
    add(item) {
      items.push(item);
      news.emit("item");
    },
    async find(matches) {
      while (!items.some(matches)) await once(news, "item");
      return items.find(matches);
    },
  };
}

/** Says `ready`, and leaves a process that has to be killed: it holds /tmp/lock until then. */
export const stubborn = ["sh", "-c", "trap '' TERM; exec 9>/tmp/lock; flock 9; setsid sleep 600 & echo ready; wait"];

export async function assertStubbornIsGone(box) {
  assert.equal((await box.exec(["flock", "-w", "20", "/tmp/lock", "true"])).status, 0);
}

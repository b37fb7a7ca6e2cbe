// test/sdk compiles this against the tarball's declarations, and runs it.
import assert from "node:assert/strict";
import { start, type Decision, type ExecResult, type Question, type Reply, type Sandbox } from "egressbox";

const decide = (question: Question): Decision | Reply =>
  question.kind === "network" && question.port === 443 ? "run" : { decision: "deny", reason: "Use HTTPS" };

let kept: Sandbox;
{
  await using box = await start({ onQuestion: async (question) => decide(question) });
  kept = box;
  const { stdout }: ExecResult = await box.exec(["echo", "typed"]);
  assert.equal(stdout, "typed\n");
  box.spawn(["cat"]).stdin.end();
  // @ts-expect-error A bare string is neither arguments nor marked for the shell.
  await assert.rejects(box.exec("echo"), TypeError);
}
await assert.rejects(kept.exec(["true"]), /has ended/);

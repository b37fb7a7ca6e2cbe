// Joins opencode's shell tool to egressbox's command gate. egressbox writes this file at every launch.
import { spawn } from "node:child_process";
import process from "node:process";

/**
 * @param {string[]} args
 * @param {string} input
 * @returns {Promise<string>} what the hook printed; rejected if it refused
 */
function runHook(args, input) {
  return new Promise((resolve, reject) => {
    const hook = spawn(process.env.EGRESSBOX_GATE ?? "", ["--egressbox-gate-hook", ...args]);
    let [printed, reason] = ["", ""];
    hook.stdout.on("data", (text) => (printed += String(text)));
    hook.stderr.on("data", (text) => (reason += String(text)));
    hook.on("error", reject);
    hook.stdin.on("error", reject);
    hook.on("close", (status) => {
      if (status === 0) resolve(printed);
      else reject(new Error(reason));
    });
    hook.stdin.end(input);
  });
}

export const EgressboxGate = () =>
  Promise.resolve({
    /** @type {(call: {tool: string}, input: {args: {command: string}}) => Promise<void>} */
    "tool.execute.before": async (call, input) => {
      if (call.tool === "bash") await runHook([], JSON.stringify({ tool_input: { command: input.args.command } }));
    },
    /** @type {(call: {tool: string}, result: {output: string}) => Promise<void>} */
    "tool.execute.after": async (call, result) => {
      if (call.tool === "bash") result.output += await runHook(["postToolUse"], "");
    },
  });

export { start } from "./sandbox.js";
export type { Decision, ExecOptions, ExecResult, Process, Question, Reply, Sandbox, SandboxEvent, StartOptions } from "./types.js";

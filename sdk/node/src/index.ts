export { start } from "./sandbox.js";
export type { Decision, ExecOptions, ExecResult, Process, Question, Sandbox, SandboxEvent, StartOptions } from "./types.js";

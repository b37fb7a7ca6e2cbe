export { start } from "./sandbox.js";
export type { Decision, ExecOptions, ExecResult, Question, Sandbox, SandboxEvent, StartOptions } from "./types.js";

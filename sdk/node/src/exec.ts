import { constants } from "node:buffer";
import { commandArguments } from "./arguments.js";
import { launch, onAbort } from "./child.js";
import { unprefixed } from "./notices.js";
import { Capture, parseRecord } from "./streams.js";
import type { Command, ExecOptions, ExecResult } from "./types.js";

const defaultMaxOutput = 16 << 20;
/** Above the largest report that egressbox writes. */
const maxReport = 32 << 20;
const statusFailed = 125;

type Report = Pick<ExecResult, "status" | "allowed" | "blocked" | "unlisted" | "notices" | "error"> & { incomplete?: boolean };

export async function exec(binary: string, id: string, command: Command, options: ExecOptions): Promise<ExecResult> {
  const { input, maxOutput = defaultMaxOutput, signal, ...rest } = options;
  if (!Number.isInteger(maxOutput) || maxOutput < 0 || maxOutput > constants.MAX_STRING_LENGTH) {
    throw new RangeError(`maxOutput takes a whole number from 0 to ${constants.MAX_STRING_LENGTH}`);
  }
  // Before the launch, so that input of a wrong type leaves no command waiting for it.
  const bytes = input === undefined ? undefined : Buffer.from(input);
  signal?.throwIfAborted();
  const child = await launch(binary, ["exec", "--quiet", "--report=/dev/fd/3", ...commandArguments(id, command, rest)], {
    stdio: [bytes ? "pipe" : "ignore", "pipe", "pipe", "pipe"],
  });
  // The command could ignore any other signal.
  onAbort(signal, child.status, () => child.process.kill("SIGKILL"));
  if (bytes) child.pipe(0).end(bytes);
  const stdout = new Capture(child.pipe(1), maxOutput);
  const stderr = new Capture(child.pipe(2), maxOutput);
  const written = new Capture(child.pipe(3), maxReport);

  const exited = await child.status;
  signal?.throwIfAborted();
  const report = parseRecord(written.text) as Report | undefined;
  if (report === undefined) {
    // Only after a refusal of the flags is standard error known to hold none of the command's text.
    const isRefusal = exited === statusFailed && written.text === "";
    throw new Error(isRefusal ? unprefixed(stderr.text) : `egressbox exec ended with status ${exited}, and no report that this client can read`);
  }
  const { status, allowed, blocked, unlisted, notices, incomplete = false, error } = report;
  return {
    status,
    stdout: stdout.text,
    stderr: stderr.text,
    truncated: stdout.truncated || stderr.truncated,
    allowed,
    blocked,
    ...(unlisted !== undefined && { unlisted }),
    notices,
    incomplete,
    ...(error !== undefined && { error }),
  };
}

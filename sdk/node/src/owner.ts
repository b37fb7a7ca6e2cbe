import { launch, onAbort } from "./child.js";
import { Lifetime } from "./lifetime.js";
import { attempt, describe, unprefixed, type Warn } from "./notices.js";
import { Approver } from "./questions.js";
import { onLines, parseRecord } from "./streams.js";
import type { Ending, SandboxEvent, StartOptions } from "./types.js";

/** The process of `egressbox start --attached`, once its sandbox is ready. */
export interface Owner {
  id: string;
  lifetime: Lifetime;
  closed: Promise<Ending>;
}

type Hooks = Pick<StartOptions, "onQuestion" | "onEvent" | "signal"> & { warn: Warn };

export async function startOwner(binary: string, flags: string[], { onQuestion, onEvent, signal, warn }: Hooks): Promise<Owner> {
  signal?.throwIfAborted();
  // Ours come last, and so win. With --quiet, standard error has only warnings, some of which are no event.
  const ours = ["--attached", "--quiet", "--events=/dev/fd/3", ...(onQuestion ? ["--answers=/dev/fd/4"] : [])];
  const child = await launch(binary, ["start", ...flags, ...ours], {
    stdio: ["pipe", "ignore", "pipe", "pipe", onQuestion ? "pipe" : "ignore"],
    // What Ctrl-C means is for the host app to say.
    detached: true,
  });
  const lifetime = new Lifetime(child, warn);
  onAbort(signal, child.status, () => {
    lifetime.end();
  });

  // Until the sandbox is ready, a line may be the reason why it never will be.
  const early: string[] = [];
  let tell: Warn = (line) => early.push(line);
  onLines(child.pipe(2), (line) => {
    tell(unprefixed(line));
  });

  const approver = onQuestion && new Approver(onQuestion, child.pipe(4), warn);
  let ending: Ending | undefined;
  const started = new Promise<string>((resolve) => {
    onLines(child.pipe(3), (line) => {
      const event = parseRecord(line) as SandboxEvent | undefined;
      if (event === undefined) {
        if (!lifetime.isEnding) tell("egressbox wrote an event in a format that this client does not know");
        lifetime.end();
        return;
      }
      if (event.type === "started") resolve(event.run);
      if (event.type === "exit") ending = { status: event.status, ...(event.error !== undefined && { error: event.error }) };
      approver?.hear(event);
      attempt(() => onEvent?.(event)).catch((error: unknown) => {
        warn(`onEvent failed: ${describe(error)}`);
      });
    });
  });

  const id = await Promise.race([started, child.status]);
  if (typeof id === "number" || lifetime.isEnding) {
    const status = await child.status;
    const cause = ending?.error ?? (signal?.aborted ? "" : early.join("\n"));
    for (const line of early) if (!cause.includes(line)) warn(line);
    signal?.throwIfAborted();
    throw new Error(`the sandbox did not start: ${cause || `egressbox exited with status ${status}`}`);
  }
  tell = warn;
  for (const line of early) warn(line);
  lifetime.release();
  const closed = child.status.then((status) => {
    approver?.closeAll();
    if (ending) return ending;
    const error = `the process of the sandbox ${id} was killed, or has failed`;
    warn(error);
    return { status, error };
  });
  return { id, lifetime, closed };
}

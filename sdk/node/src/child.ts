import { spawn, type ChildProcess, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { constants } from "node:os";

/** A process of egressbox that has started. */
export interface Child {
  process: ChildProcess;
  /** Resolves once its output has been read too: to 128+N after signal N. */
  status: Promise<number>;
  pipe(descriptor: number): Socket;
}

export async function launch(binary: string, args: string[], options: SpawnOptions): Promise<Child> {
  const child = spawn(binary, args, options);
  await once(child, "spawn");
  // A pipe fails when the other end has gone, and the status says why.
  for (const stream of child.stdio) stream?.on("error", () => undefined);
  return {
    process: child,
    status: new Promise((resolve) => {
      child.once("close", (code, signal) => {
        resolve(code ?? 128 + constants.signals[signal ?? "SIGKILL"]);
      });
    }),
    pipe(descriptor) {
      const stream = child.stdio[descriptor];
      if (stream instanceof Socket) return stream;
      throw new Error(`descriptor ${descriptor} of egressbox is not a pipe`);
    },
  };
}

/** Calls `act` when the signal aborts, or now if it has. It stops listening once `done` resolves. */
export function onAbort(signal: AbortSignal | undefined, done: Promise<unknown>, act: () => void): void {
  if (signal?.aborted) act();
  signal?.addEventListener("abort", act);
  void done.then(() => signal?.removeEventListener("abort", act));
}

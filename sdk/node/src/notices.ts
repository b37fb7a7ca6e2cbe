import type { StartOptions } from "./types.js";

export type Warn = (text: string) => void;

/** A warning that `onNotice` does not take goes to standard error. */
export function warner(onNotice: StartOptions["onNotice"]): Warn {
  const print: Warn = (text) => {
    console.error("egressbox: %s", text);
  };
  if (onNotice === undefined) return print;
  return (text) => {
    attempt(() => onNotice(text)).catch((error: unknown) => {
      print(text);
      print(`onNotice failed: ${describe(error)}`);
    });
  };
}

/** Calls the host app's function now, and turns a throw into a rejection. */
export async function attempt<Result>(call: () => Result | PromiseLike<Result>): Promise<Result> {
  return call();
}

/** Quoted, since an error may repeat a sandbox's text. */
export function describe(error: unknown): string {
  return error instanceof Error ? JSON.stringify(error.message) : "it threw something that is not an Error";
}

/** Takes egressbox's name off the lines of its standard error. */
export function unprefixed(text: string): string {
  return text.replace(/^egressbox: /gm, "").trimEnd();
}

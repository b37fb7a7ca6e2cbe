import { Socket } from "node:net";
import type { Child } from "./child.js";
import type { Warn } from "./notices.js";

/** Several times what egressbox allows itself for each step of a sandbox's end. */
const patienceSeconds = 30;

const open = new Set<Lifetime>();

// The sandboxes would end anyway, but nobody would hear the warnings of their clean-up.
function endAll(): void {
  for (const lifetime of open) lifetime.end();
}

/** Ties the owner's process to this one. Its standard input ends when we end it, or when we die. */
export class Lifetime {
  readonly #owner: Child;
  readonly #warn: Warn;
  #isEnding = false;

  constructor(owner: Child, warn: Warn) {
    this.#owner = owner;
    this.#warn = warn;
    if (open.size === 0) process.on("beforeExit", endAll);
    open.add(this);
    void owner.status.then(() => {
      this.#isEnding = true;
      open.delete(this);
      if (open.size === 0) process.off("beforeExit", endAll);
    });
  }

  get isEnding(): boolean {
    return this.#isEnding;
  }

  /** From now on only a running command keeps Node from exiting. */
  release(): void {
    if (!this.#isEnding) for (const handle of this.#handles()) handle.unref();
  }

  end(): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    for (const handle of this.#handles()) handle.ref();
    this.#owner.pipe(0).destroy();
    const timer = setTimeout(() => {
      this.#warn(`the sandbox has not ended in ${patienceSeconds} s, and is killed; the next egressbox command cleans up`);
      this.#owner.process.kill("SIGKILL");
    }, patienceSeconds * 1000);
    void this.#owner.status.then(() => {
      clearTimeout(timer);
    });
  }

  #handles(): { ref(): void; unref(): void }[] {
    const owner = this.#owner.process;
    return [owner, ...owner.stdio.filter((stream) => stream instanceof Socket).filter((pipe) => !pipe.destroyed)];
  }
}

import type { Writable } from "node:stream";
import { attempt, describe, type Warn } from "./notices.js";
import type { Question, Reply, SandboxEvent, StartOptions } from "./types.js";

type Ask = NonNullable<StartOptions["onQuestion"]>;

type Checked = Omit<Reply, "decision"> & { decision: string };

// egressbox judges the word and shortens the texts, but stops reading after a line that is too long.
function readReply(given: unknown): Checked {
  const { decision, reason, approver }: Partial<Record<keyof Reply, unknown>> =
    typeof given === "object" && given !== null ? given : { decision: given };
  if (typeof decision !== "string" || !/^[a-z-]{1,32}$/.test(decision)) throw new TypeError("it returned no decision");
  return { decision, reason: shorten(reason, 500), approver: shorten(approver, 120) };
}

function shorten(text: unknown, length: number): string | undefined {
  if (text === undefined || text === null) return undefined;
  if (typeof text !== "string") throw new TypeError("a reason or an approver must be a string");
  return text.slice(0, length);
}

/** Puts each question to `onQuestion`, and writes its decision to `--answers`. */
export class Approver {
  readonly #open = new Map<string, AbortController>();
  readonly #ask: Ask;
  readonly #answers: Writable;
  readonly #warn: Warn;

  constructor(ask: Ask, answers: Writable, warn: Warn) {
    this.#ask = ask;
    this.#answers = answers;
    this.#warn = warn;
  }

  hear(event: SandboxEvent): void {
    if (event.type === "question") {
      void this.#put(event.id, event);
    } else if (event.type === "closed") {
      this.#close(event.id);
    } else if (event.type === "answer" && event.error !== undefined && event.decision !== "deny") {
      this.#warn(`the answer "${event.decision}": ${event.error}`);
      // A refused answer leaves the command waiting. After one that counted, this changes nothing.
      this.#answer(event.id, { decision: "deny" });
    }
  }

  closeAll(): void {
    for (const id of this.#open.keys()) this.#close(id);
  }

  async #put(id: string, question: Question): Promise<void> {
    const closing = new AbortController();
    this.#open.set(id, closing);
    try {
      this.#answer(id, readReply(await attempt(() => this.#ask(question, closing.signal))));
    } catch (error) {
      if (!closing.signal.aborted) this.#warn(`onQuestion failed, so the answer is deny: ${describe(error)}`);
      this.#answer(id, { decision: "deny" });
    }
  }

  #answer(id: string, reply: Checked): void {
    if (this.#open.has(id)) this.#answers.write(`${JSON.stringify({ id, ...reply })}\n`);
  }

  #close(id: string): void {
    const closing = this.#open.get(id);
    this.#open.delete(id);
    closing?.abort();
  }
}

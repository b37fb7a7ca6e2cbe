import type { Readable } from "node:stream";

/** The first bytes of a stream. The rest is read and discarded, so that the writer never stalls. */
export class Capture {
  truncated = false;
  // One buffer, since a list of one-byte chunks would take many times the limit.
  #bytes = Buffer.alloc(0);
  #length = 0;

  constructor(stream: Readable, limit: number) {
    stream.on("data", (chunk: Buffer) => {
      const needed = Math.min(this.#length + chunk.length, limit);
      this.truncated ||= this.#length + chunk.length > limit;
      if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], Math.min(2 * needed, limit));
      this.#length += chunk.copy(this.#bytes, this.#length);
    });
  }

  get text(): string {
    return this.#bytes.toString("utf8", 0, this.#length);
  }
}

/** For streams that only egressbox writes, and in which it ends every line. */
export function onLines(stream: Readable, take: (line: string) => void): void {
  let partial = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) take(line);
  });
}

/** Returns a report or an event, if the text is one in the format that this client knows. */
export function parseRecord(text: string): object | undefined {
  try {
    const record: unknown = JSON.parse(text);
    return typeof record === "object" && record !== null && "v" in record && record.v === 1 ? record : undefined;
  } catch {
    return undefined;
  }
}

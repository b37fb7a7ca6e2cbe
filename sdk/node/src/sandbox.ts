import { spawn, type ChildProcess, type ChildProcessWithoutNullStreams } from "node:child_process";
import { commandArguments, startArguments } from "./arguments.js";
import { findBinary } from "./binary.js";
import { exec } from "./exec.js";
import { warner } from "./notices.js";
import { startOwner } from "./owner.js";
import { publish } from "./publish.js";
import type { Command, CommandOptions, Ending, Sandbox, SpawnOptions, StartOptions } from "./types.js";

/** Starts a sandbox, which ends with this process at the latest. It rejects with egressbox's own message. */
export async function start(options: StartOptions = {}): Promise<Sandbox> {
  const { binary: given, onQuestion, onEvent, onNotice, signal, ...rest } = options;
  const flags = startArguments(rest);
  const binary = findBinary(given);
  const warn = warner(onNotice);
  const { id, lifetime, closed } = await startOwner(binary, flags, { onQuestion, onEvent, signal, warn });

  let ending: Ending | undefined;
  void closed.then((how) => (ending = how));
  function refuseIfEnded(): void {
    if (lifetime.isEnding) throw new Error(`the sandbox ${id} has ended${ending?.error === undefined ? "" : `: ${ending.error}`}`);
  }

  function spawnCommand(command: Command, options?: CommandOptions): ChildProcessWithoutNullStreams;
  function spawnCommand(command: Command, options: SpawnOptions): ChildProcess;
  function spawnCommand(command: Command, { stdio, signal, ...rest }: SpawnOptions = {}): ChildProcess {
    refuseIfEnded();
    signal?.throwIfAborted();
    return spawn(binary, ["exec", ...commandArguments(id, command, rest)], { stdio, signal, killSignal: "SIGKILL" });
  }

  async function close(): Promise<void> {
    lifetime.end();
    await closed;
  }

  return {
    id,
    closed,
    async exec(command, options = {}) {
      refuseIfEnded();
      return exec(binary, id, command, options);
    },
    spawn: spawnCommand,
    async publish(port, hostPort = 0) {
      refuseIfEnded();
      return publish(binary, id, `${hostPort}:${port}`, warn);
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

import type { ChildProcess, ChildProcessWithoutNullStreams, StdioOptions } from "node:child_process";

/** A command or an action takes only `once` or `deny`. */
export type Decision = "once" | "run" | "save-project" | "save" | "deny" | "save-deny";

export interface Reply {
  decision: Decision;
  /** It is logged, and a client that is denied is told it. */
  reason?: string | undefined;
  /** Who answered, for the log. */
  approver?: string | undefined;
}

/** The program behind a question or a block. It can lie, so escape this and decide nothing by it. Arguments can hold secrets. */
export interface Process {
  pid: number;
  /** That of its executable file. */
  name: string;
  command: string[];
  /** Its working directory. */
  dir?: string;
  /** Command lines, the nearest first. */
  parents: string[][];
}

/** The sandbox chooses the commands, names and refs in a question, so escape them before you show them. */
export type Question = {
  id: string;
  expiresAt: string;
  sandbox: { id: string; name: string; project: string; command: string[] };
  program?: Process;
} & (
  | { kind: "network"; host: string; port: number; rule: string }
  | { kind: "command"; command: string; dangers?: string[]; detail?: string }
  | { kind: "action"; action: string; host?: string; port?: number; repository?: string; refs?: string[]; detail?: string }
);

/** A line of `--events`. A later egressbox may add types. */
export type SandboxEvent =
  | { type: "started"; run: string; name?: string }
  | {
      type: "decision";
      time: string;
      via: string;
      host: string;
      port: number;
      /** For `name_mismatch`, the other name that was used inside the connection. */
      tried?: string;
      decision: "allowed" | "blocked" | "deferred";
      reason: string;
      rule: string;
      source?: string;
      approver?: string;
      explanation?: string;
      /** The name of `process`, which only what is not allowed has. */
      program?: string;
      process?: Process;
      detail?: string;
    }
  | ({ type: "question" } & Question)
  | { type: "closed"; id: string }
  | { type: "answer"; id: string; decision: string; error?: string }
  | { type: "notice"; text: string }
  | { type: "dropped"; count: number }
  | { type: "exit"; status: number; error?: string };

/** `true` passes this process's value, and keeps it off the command line, which other users can read. */
export type Variables = Readonly<Record<string, string | true>>;

export interface StartOptions {
  /** The path of egressbox. The default is to search PATH. */
  binary?: string | undefined;
  /** Work as if started there. Relative paths in the other options start there too, but for `binary`. */
  cwd?: string | undefined;
  name?: string | undefined;
  allow?: readonly string[] | undefined;
  deny?: readonly string[] | undefined;
  presets?: readonly string[] | undefined;
  read?: readonly string[] | undefined;
  write?: readonly string[] | undefined;
  gitWrite?: boolean | undefined;
  env?: Variables | undefined;
  /** More flags of `egressbox start`. */
  args?: readonly string[] | undefined;
  /** `closed` aborts once an answer can no longer count. A throw, or anything but a decision, denies. */
  onQuestion?: ((question: Question, closed: AbortSignal) => Decision | Reply | PromiseLike<Decision | Reply>) | undefined;
  /** Gets each event of the sandbox, perhaps after its command's `exec` has resolved. */
  onEvent?: ((event: SandboxEvent) => unknown) | undefined;
  /** Gets each warning, such as one of weaker protection. The default writes it to standard error. */
  onNotice?: ((text: string) => unknown) | undefined;
  /** Gives up the start, or closes the sandbox. */
  signal?: AbortSignal | undefined;
}

/** Exact arguments, or a string for the shell, which has to pass the command gate. */
export type Command = readonly string[] | { shell: string };

export interface CommandOptions {
  /** A relative one starts at the sandbox's `cwd`. */
  cwd?: string | undefined;
  /** Adds to the sandbox's variables. */
  env?: Variables | undefined;
  /** Milliseconds, after which the command and all that it started are killed. The status is then 124. */
  timeout?: number | undefined;
  /** Kills the command and all that it started. */
  signal?: AbortSignal | undefined;
}

export interface ExecOptions extends CommandOptions {
  input?: string | Uint8Array | undefined;
  /** How many bytes of each stream are kept: the first 16 MiB by default. */
  maxOutput?: number | undefined;
}

export interface SpawnOptions extends CommandOptions {
  /** Only the first three streams reach the command. */
  stdio?: StdioOptions | undefined;
}

/** The command chooses its own status and output. It cannot forge the other fields. */
export interface ExecResult {
  /** 128+N after signal N. */
  status: number;
  stdout: string;
  stderr: string;
  /** Output past `maxOutput` was discarded. */
  truncated: boolean;
  allowed: { host: string; port: number; count: number; sent: number; received: number }[];
  /** A look-up has port 0. */
  blocked: { host: string; port: number; reason: string; explanation?: string; count: number; programs?: Process[] }[];
  /** What only `--network open` allowed, if anything. */
  unlisted?: { host: string; port: number; count: number }[];
  notices: string[];
  /** The lists lack something. */
  incomplete: boolean;
  /** Why the command never started, or why egressbox killed it. */
  error?: string;
}

export interface Ending {
  status: number;
  /** Why the sandbox ended, unless somebody wanted that. */
  error?: string;
}

export interface Sandbox {
  readonly id: string;
  /** Resolves once the sandbox has ended, for whatever cause. It never rejects, and does not keep Node alive. */
  readonly closed: Promise<Ending>;
  /** Runs a command to its end. It resolves whatever the status is. */
  exec(command: Command, options?: ExecOptions): Promise<ExecResult>;
  /** Starts `egressbox exec`, which has the command's streams and status, and passes signals on. */
  spawn(command: Command, options?: CommandOptions): ChildProcessWithoutNullStreams;
  spawn(command: Command, options: SpawnOptions): ChildProcess;
  /** Shows a port on the host's 127.0.0.1, and returns the host's port: by default, a free one. */
  publish(port: number, hostPort?: number): Promise<number>;
  /** Kills all that runs, and waits for the clean-up. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

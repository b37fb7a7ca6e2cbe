import type { Command, CommandOptions, StartOptions, Variables } from "./types.js";

/** Takes what is left of the options. A misspelt `deny` or `timeout` must not be ignored. */
export function refuseUnknown(rest: Record<string, never>): void {
  const names = Object.keys(rest);
  if (names.length > 0) throw new TypeError(`unknown option: ${names.join(", ")}`);
}

export function startArguments(options: Omit<StartOptions, "binary" | `on${string}` | "signal">): string[] {
  const { cwd, name, allow = [], deny = [], presets = [], read = [], write = [], gitWrite, env, args = [], ...rest } = options;
  refuseUnknown(rest);
  return [
    ...flag("directory", cwd && path(cwd)),
    ...flag("name", name),
    ...allow.flatMap((rule) => flag("allow", rule)),
    ...deny.flatMap((rule) => flag("deny", rule)),
    ...presets.flatMap((preset) => flag("preset", preset)),
    ...read.flatMap((grant) => flag("read", path(grant))),
    ...write.flatMap((grant) => flag("write", path(grant))),
    ...(gitWrite === true ? ["--git-write"] : []),
    ...variables(env),
    ...args,
  ];
}

export function commandArguments(id: string, command: Command, options: Omit<CommandOptions, "signal">): string[] {
  const { cwd, env, timeout, ...rest } = options;
  refuseUnknown(rest);
  return [
    ...flag("directory", cwd && path(cwd)),
    ...variables(env),
    ...flag("timeout", timeout === undefined ? undefined : `${timeout}ms`),
    id,
    ...words(command),
  ];
}

/** Joined to its name, a value cannot be taken for a flag. */
function flag(name: string, value: string | undefined): string[] {
  return value === undefined ? [] : [`--${name}=${value}`];
}

/** egressbox takes a value that starts with two dashes for a forgotten one. */
function path(given: string): string {
  return given.startsWith("-") ? `./${given}` : given;
}

function variables(env: Variables = {}): string[] {
  return Object.entries<unknown>(env).flatMap(([name, value]) => {
    if (!/^[^=]+$/.test(name)) throw new TypeError(`env: ${JSON.stringify(name)} is not a variable's name`);
    if (value === true) return flag("env", name);
    if (typeof value === "string") return flag("env", `${name}=${value}`);
    throw new TypeError(`env: ${name} takes a string, or true`);
  });
}

function words(command: unknown): string[] {
  if (Array.isArray(command)) {
    if (command.length > 0 && command.every((word) => typeof word === "string")) return ["--", ...command];
  } else if (typeof command === "object" && command !== null && "shell" in command && typeof command.shell === "string") {
    return flag("command", command.shell);
  }
  throw new TypeError("a command is an array of one or more strings, or { shell: string }");
}

import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve, sep } from "node:path";

/**
 * Returns a path with no link in it, for the sandbox's whole life. A command can write the
 * project, so a later search, or one in the folders that `npm run` adds to PATH, could find its file.
 */
export function findBinary(given: string | undefined): string {
  const found = (given === undefined ? candidates() : [resolve(given)]).find(isProgram);
  if (found !== undefined) return realpathSync(found);
  throw new Error(
    given === undefined
      ? "egressbox is not on PATH; install it, or give its path as the option binary"
      : `the option binary names no program: ${resolve(given)}`,
  );
}

function candidates(): string[] {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && !folder.split(sep).includes("node_modules"))
    .map((folder) => join(folder, "egressbox"));
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

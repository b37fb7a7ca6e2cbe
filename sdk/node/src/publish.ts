import { launch } from "./child.js";
import { unprefixed, type Warn } from "./notices.js";
import { Capture } from "./streams.js";

const maxOutput = 1 << 20;

/** Takes `HOSTPORT:PORT`, and returns the host's port. */
export async function publish(binary: string, id: string, ports: string, warn: Warn): Promise<number> {
  const child = await launch(binary, ["publish", "--", id, ports], { stdio: ["ignore", "pipe", "pipe"] });
  const stdout = new Capture(child.pipe(1), maxOutput);
  const stderr = new Capture(child.pipe(2), maxOutput);
  const status = await child.status;
  const said = unprefixed(stderr.text);
  const port = /:(\d+)\n$/.exec(stdout.text)?.[1];
  if (status !== 0 || port === undefined) throw new Error(said || `egressbox publish exited with status ${status}`);
  if (said !== "") for (const line of said.split("\n")) warn(line);
  return Number(port);
}

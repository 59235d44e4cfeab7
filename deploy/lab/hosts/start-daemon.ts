import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { failed } from "../../../lib/errors.js";
import { packagePath } from "../../../lib/package-path.js";
import { waitFor } from "../../../lib/waiting.js";
import { SYSTEM_PATH } from "../requirements.js";

export const labScript = (name: string): string => packagePath("deploy", "lab", "scripts", name);

export interface Daemon {
  title: string;
  argv: [string, ...string[]];
  folder: string;
  env?: Record<string, string>;
  isReady: () => Promise<boolean>;
  timeoutMs: number;
}

/** Starts a process that outlives this one, and waits until it is ready. */
export async function startDaemon({ title, argv, folder, env, isReady, timeoutMs }: Daemon): Promise<void> {
  const logFile = join(folder, "start.log");
  const log = openSync(logFile, "w");
  const [program, ...args] = argv;
  const child = spawn(program, args, {
    cwd: folder,
    env: { PATH: SYSTEM_PATH, ...env },
    detached: true,
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  child.unref();
  let ended = false;
  for (const event of ["exit", "error"]) {
    child.once(event, () => {
      ended = true;
    });
  }
  const ready = await waitFor(async () => ended || isReady(), { timeoutMs });
  if (ready && !ended) return;
  const output = readFileSync(logFile, "utf8").trim();
  const cause = ended ? output.split("\n").at(-1) : `not ready after ${timeoutMs / 1000} s`;
  throw failed({ code: "LAB_START_FAILED", message: `${title} did not start: ${cause}`, output });
}

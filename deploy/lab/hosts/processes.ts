import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { isatty } from "node:tty";
import { failed } from "../../../lib/errors.js";
import { packagePath } from "../../../lib/package-path.js";
import { findTool } from "../../../lib/programs.js";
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

export const systemTool = (name: string): string => findTool(name, SYSTEM_PATH) ?? name;

/** Runs the command with this process's streams and signals, since Node has no exec. Returns a shell's exit code. */
export async function passThrough(argv: readonly string[], env: NodeJS.ProcessEnv): Promise<number> {
  const child = spawn(systemTool("setpriv"), ["--pdeathsig=KILL", "--", ...argv], { stdio: "inherit", env });
  const forward = (signal: NodeJS.Signals): void => {
    // A terminal has already sent Ctrl-C to the command, which may take a second SIGINT as an order to abort.
    if (signal !== "SIGINT" || !isatty(0)) child.kill(signal);
  };
  const signals: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, forward);
  try {
    const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return code ?? 128 + constants.signals[signal];
  } finally {
    for (const signal of signals) process.off(signal, forward);
  }
}

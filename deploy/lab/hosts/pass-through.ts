import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { findTool } from "../../../lib/programs.js";
import { SYSTEM_PATH } from "../requirements.js";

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

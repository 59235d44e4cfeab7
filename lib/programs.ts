import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { text } from "node:stream/consumers";
import { failed } from "./errors.js";

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Relative PATH entries are skipped: they would run whatever lies in the current folder. */
export function findTool(name: string, searchPath: string = process.env.PATH ?? ""): string | undefined {
  const folders = searchPath.split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

/** Runs a program on this machine, and returns its output. A failure carries the last lines that it printed. */
export async function runTool(
  program: string,
  args: readonly string[],
  options: { cwd?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<string> {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(child, "close").catch((error: Error) => {
    const message = `cannot run ${program}: ${error.message}`;
    throw failed({ code: "TOOL_MISSING", message, next: `install ${basename(program)} and try again` });
  });
  const [[exitCode, signal], stdout, stderr] = await Promise.all([ended, text(child.stdout), text(child.stderr)]);
  if (exitCode === 0) return stdout;
  // A mirror's address may hold a password.
  const printed = (stderr.trim() || stdout.trim()).replace(/:\/\/[^/@\s]+@/g, "://");
  const lines = printed.split("\n").slice(-15);
  const message = `${basename(program)} ended with ${signal ?? `exit code ${exitCode}`}: ${lines.at(-1)}`;
  throw failed({ code: "TOOL_FAILED", message, output: lines.join("\n") });
}

const FLOCK: string | undefined = findTool("flock", `/usr/bin:/bin:${process.env.PATH ?? ""}`);

/** This is false on systems without flock(1), such as macOS, where `withFileLock` does not lock. */
export const canLockFiles: boolean = FLOCK !== undefined;

/** Waits for a kernel lock on a file or folder. The lock ends with `work`, or with this process however it dies. */
export async function withFileLock<T>(path: string, work: () => Promise<T>, openAs: "a" | "r" = "a"): Promise<T> {
  if (!FLOCK) return work();
  const file = await open(path, openAs, 0o600);
  try {
    // The lock belongs to the open file, which stays open here after flock has exited.
    const [exitCode] = await once(spawn(FLOCK, ["3"], { stdio: ["ignore", "ignore", "ignore", file.fd] }), "exit");
    if (exitCode !== 0) throw failed({ code: "LOCK_FAILED", message: `cannot lock ${path}` });
    return await work();
  } finally {
    await file.close();
  }
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { open } from "node:fs/promises";
import { failed } from "../errors/slipway-error.js";
import { findTool } from "./run-tool.js";

const FLOCK: string | undefined = findTool("flock", `/usr/bin:/bin:${process.env.PATH ?? ""}`);

/** False on systems without flock(1), such as macOS, where `withFileLock` excludes nobody. */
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

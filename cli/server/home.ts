import { spawnSync } from "node:child_process";
import { chmodSync, closeSync, mkdirSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { badInput, failed, messageOf, refused } from "../../lib/errors.js";
import { diskFull, isDiskFull } from "../../lib/files.js";
import { findTool } from "../../lib/programs.js";
import { type Visit, visit } from "./guests.js";

const HELD_BY_ANOTHER = 1;

/** The lock and the sockets of a home, which is the folder SLIPWAY_HOME. Only the owner can enter their subfolder. */
export class Home {
  readonly lockDescriptor: number;
  private readonly runFolder: string;
  private readonly runDescriptor: number;

  constructor(readonly path: string) {
    this.runFolder = join(path, "run");
    try {
      mkdirSync(this.runFolder, { recursive: true, mode: 0o700 });
      chmodSync(this.runFolder, 0o700);
      this.runDescriptor = openSync(this.runFolder, "r");
      this.lockDescriptor = openSync(join(this.runFolder, "lock"), "a", 0o600);
    } catch (error) {
      if (isDiskFull(error)) throw diskFull(path);
      const message = `cannot keep state in ${path}: ${messageOf(error)}`;
      throw badInput({ code: "HOME_UNUSABLE", message, next: "set SLIPWAY_HOME to a folder of your own" });
    }
  }

  /** The lock belongs to the open file, so it outlives flock(1) and ends when the last process closes that file. */
  tryLock(): boolean {
    const flock = findTool("flock", `/usr/bin:/bin:${process.env.PATH ?? ""}`);
    if (!flock) {
      const next = "install util-linux, or use a server with --server";
      throw failed({ code: "TOOL_MISSING", message: "embedded mode needs the flock program", next });
    }
    const { status, stderr } = spawnSync(flock, ["-n", "3"], {
      stdio: ["ignore", "ignore", "pipe", this.lockDescriptor],
    });
    if (status === 0 || status === HELD_BY_ANOTHER) return status === 0;
    const next = "set SLIPWAY_HOME to a folder on a local disk";
    throw failed({ code: "LOCK_FAILED", message: `cannot lock ${this.path}`, output: String(stderr ?? ""), next });
  }

  /**
   * A socket's path is limited to 108 bytes and gRPC parses it as a URI, so a long or unusual path goes through /proc.
   */
  socket(name: "api" | "guests"): string {
    const path = join(this.runFolder, `${name}.sock`);
    return /^[\w./-]{1,100}$/.test(path) ? path : `/proc/self/fd/${this.runDescriptor}/${name}.sock`;
  }

  close(): void {
    closeSync(this.lockDescriptor);
    closeSync(this.runDescriptor);
  }
}

const WAIT_MS = 120_000;
const QUIET_MS = 3_000;

/**
 * Takes the home's lock, or else becomes a guest of the process that holds it. Waits while that process starts or
 * stops.
 */
export async function claimHome(home: Home, report: (line: string) => void): Promise<"locked" | Visit> {
  const startedAt = Date.now();
  let reported = false;
  while (Date.now() - startedAt < WAIT_MS) {
    if (home.tryLock()) return "locked";
    const admitted = await visit(home.socket("guests"));
    if (admitted) return admitted;
    if (!reported && Date.now() - startedAt > QUIET_MS) {
      report(`Waiting for the slipway command that holds ${home.path}`);
      reported = true;
    }
    await delay(100);
  }
  throw refused({
    code: "HOME_BUSY",
    message: `another slipway command holds ${home.path} and does not answer`,
    next: "let it finish, or end it, and try again",
  });
}

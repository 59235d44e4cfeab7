// Each test file gets a scratch folder as its TMPDIR. Its labs have their homes there, and its processes inherit the
// variable, so the folder's path is enough to find all that the file has left behind.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { STATE_FOLDER } from "./results.mjs";

/** Holds a link to each scratch folder until that folder has been cleaned up. */
const LINKS = join(STATE_FOLDER, "scratch");
mkdirSync(LINKS, { recursive: true });

export function createScratch() {
  const scratch = mkdtempSync(join(tmpdir(), "slipway-long-"));
  // Package managers drop root before they use the temporary folder.
  chmodSync(scratch, 0o755);
  symlinkSync(scratch, join(LINKS, basename(scratch)));
  return scratch;
}

/** Returns the ids of the processes that have this entry in their `cmdline` or `environ`. */
function processesWith(file, entry) {
  const hasEntry = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0").includes(entry);
    } catch {
      // The process has ended, or is another user's.
      return false;
    }
  };
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && hasEntry(name))
    .map(Number);
}

async function endProcesses(scratch) {
  const running = processesWith("environ", `TMPDIR=${scratch}`);
  if (running.length === 0) return;
  for (const pid of running) {
    try {
      process.kill(pid, "SIGKILL");
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
  // One of them may have started another process meanwhile.
  await delay(50);
  await endProcesses(scratch);
}

/** If a lab cannot be brought down, this throws and keeps the folder, so that the next run tries again. */
export async function cleanUp(scratch) {
  await endProcesses(scratch);
  const homes = existsSync(scratch) ? readdirSync(scratch).map((name) => join(scratch, name)) : [];
  for (const home of homes.filter((each) => existsSync(join(each, "lab")))) {
    const env = { ...process.env, SLIPWAY_HOME: home };
    execFileSync(process.execPath, ["dist/cli/main.js", "lab", "down"], { env, stdio: "pipe" });
  }
  const mounts = readFileSync("/proc/self/mounts", "utf8").split("\n");
  for (const target of mounts.map((line) => line.split(" ")[1]).filter((each) => each?.startsWith(`${scratch}/`)))
    execFileSync("umount", ["--lazy", target]);
  execFileSync("rm", ["-rf", "--one-file-system", "--", scratch]);
  rmSync(join(LINKS, basename(scratch)), { force: true });
}

/** Cleans up after supervisors that were killed themselves. A running one has its folder among its arguments. */
export async function cleanUpAbandoned() {
  for (const scratch of readdirSync(LINKS).map((name) => readlinkSync(join(LINKS, name))))
    if (processesWith("cmdline", scratch).length === 0) await cleanUp(scratch);
}

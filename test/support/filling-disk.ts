import { execFileSync, spawnSync } from "node:child_process";
import { statfsSync } from "node:fs";
import { onTestFinished } from "vitest";
import { temporaryFolder } from "../service/cli/slipway-process.js";

export const mayMount = spawnSync("unshare", ["--mount", "true"]).status === 0;
if (!mayMount) process.stderr.write("Skipping the tests of a full disk, which need the right to mount a tmpfs\n");

/** Shrinks or grows the tmpfs at `folder`, so that this many bytes are free on it. */
export function leaveFree(folder, bytes) {
  const { blocks, bfree, bsize } = statfsSync(folder);
  execFileSync("mount", ["-o", `remount,size=${(blocks - bfree) * bsize + bytes}`, folder]);
}

/** Returns the folder of a disk of this test's own. */
export function temporaryDisk(size) {
  const folder = temporaryFolder();
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${size}`, "slipway-test", folder]);
  onTestFinished(() => void execFileSync("umount", ["--lazy", folder]));
  return folder;
}

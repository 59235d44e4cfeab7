import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join, posix } from "node:path";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { type FileTree, readFolder } from "../../lib/images/file-tree.js";
import { WHITEOUT } from "../../lib/images/layer.js";
import type { Entries, Entry } from "../../lib/images/tar.js";
import { writeFolder } from "./copy-files.js";
import { InstructionError } from "./kubefile/instruction.js";

function identityOf(entry: Entry | undefined): string {
  if (!entry || "folder" in entry) return entry ? "folder" : "";
  return "file" in entry ? `${entry.digest} ${(entry.mode ?? 0) & 0o755}` : JSON.stringify(entry);
}

/**
 * Runs a RUN command on this machine, as the current user, in a copy of the rootfs. Returns the changes as a layer's
 * entries.
 */
export async function runCommand(
  command: string,
  env: Record<string, string>,
  rootfs: FileTree,
  scratch: BlobStore,
): Promise<Entries> {
  const before = rootfs.under("");
  const cwd = await writeFolder(before, scratch);
  // The image's programs come last, since they may be for another architecture.
  const PATH = [process.env.PATH, join(cwd, "bin")].join(delimiter);
  const child = spawn("bash", ["-c", `umask 022\n${command}`], {
    cwd,
    env: { ...process.env, PATH, ...env },
    stdio: ["ignore", 2, 2],
  });
  const [exitCode, signal] = await once(child, "close");
  if (exitCode !== 0) {
    throw new InstructionError(
      `RUN ended with ${signal ?? `exit code ${exitCode}`}`,
      "read its output above, and fix the command",
    );
  }
  const after = new Map(Object.entries(await readFolder(cwd)));
  const changed = [...after].filter(([path, entry]) => identityOf(entry) !== identityOf(rootfs.entries.get(path)));
  const isFolder = (path: string): boolean => path === "." || identityOf(after.get(path)) === "folder";
  const isGone = (path: string): boolean =>
    !after.has(path) || isFolder(path) !== (identityOf(before[path]) === "folder");
  const whiteouts = Object.keys(before)
    .filter((path) => isGone(path) && isFolder(posix.dirname(path)))
    .map((path): [string, Entry] => [posix.join(posix.dirname(path), WHITEOUT + posix.basename(path)), { text: "" }]);
  return Object.fromEntries([...whiteouts, ...changed]);
}

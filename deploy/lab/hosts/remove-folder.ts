import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { failed } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";
import { readMounts } from "./mount-table.js";

function mountsUnder(folder: string): string[] {
  const targets = readMounts().map(({ target }) => target);
  return targets.filter((target) => target === folder || target.startsWith(`${folder}/`)).reverse();
}

/** Unmounts first and never deletes across a mount. `rm` alone would not notice a bind mount from the same disk. */
export async function removeFolder(folder: string, lastFile: string): Promise<void> {
  // One unmount may remove other mounts too, so a failure matters only if a mount is left.
  for (const target of mountsUnder(folder)) await runTool("umount", [target]).catch(() => undefined);
  const left = mountsUnder(folder);
  if (left.length > 0) {
    const message = `${folder} was not deleted, because ${left.join(", ")} cannot be unmounted`;
    throw failed({
      code: "LAB_STILL_MOUNTED",
      message,
      next: "stop the processes that use the mount, and run `slipway lab down` again",
    });
  }
  const others = (await readdir(folder)).filter((name) => name !== lastFile).map((name) => join(folder, name));
  await runTool("rm", ["-rf", "--one-file-system", "--", ...others, folder]);
}

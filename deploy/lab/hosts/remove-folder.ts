import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { failed } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";
import { readMounts } from "./mount-table.js";

function mountsUnder(folder: string): string[] {
  const targets = readMounts().map(({ target }) => target);
  return targets.filter((target) => target === folder || target.startsWith(`${folder}/`)).reverse();
}

/** Unmounts first and never deletes across a mount, which `rm` alone cannot tell for a bind from the same disk. */
export async function removeFolder(folder: string, lastFile: string): Promise<void> {
  // What counts is whether a mount is left, and one unmount may take others with it.
  for (const target of mountsUnder(folder)) await runTool("umount", [target]).catch(() => undefined);
  const left = mountsUnder(folder);
  if (left.length > 0) {
    const message = `not deleting ${folder}, because ${left.join(", ")} cannot be unmounted`;
    throw failed({ code: "LAB_STILL_MOUNTED", message, next: "end what uses it, and run `slipway lab down` again" });
  }
  const others = (await readdir(folder)).filter((name) => name !== lastFile).map((name) => join(folder, name));
  await runTool("rm", ["-rf", "--one-file-system", "--", ...others, folder]);
}

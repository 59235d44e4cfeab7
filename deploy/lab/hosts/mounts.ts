import { readFileSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { failed } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";

export interface Mount {
  /** The folder of the file system that shows at `target`. */
  root: string;
  target: string;
  type: string;
  options: string[];
}

const decode = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

export function readMounts(): Mount[] {
  const lines = readFileSync("/proc/self/mountinfo", "utf8").trimEnd().split("\n");
  return lines.map((line) => {
    const [place = "", source = ""] = line.split(" - ");
    const [, , , root = "", target = ""] = place.split(" ");
    const [type = "", , options = ""] = source.split(" ");
    return { root: decode(root), target: decode(target), type, options: options.split(",") };
  });
}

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

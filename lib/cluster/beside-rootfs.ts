import { posix } from "node:path";
import type { Recipe } from "../contracts/types.js";

/** A working folder on a host. It goes when the rootfs does. */
export function besideRootfs({ rootfs }: Recipe, name: string): string {
  return posix.join(posix.dirname(rootfs), name);
}

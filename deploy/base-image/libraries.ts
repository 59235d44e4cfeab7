import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { runTool } from "../../lib/cache/run-tool.js";
import { failed } from "../../lib/errors/slipway-error.js";

export const LIBRARY_FOLDER = "lib/x86_64-linux-gnu";
export const LOADER = "ld-linux-x86-64.so.2";
export const GLIBC: string[] = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"];

/** The files in a Debian tree that the programs load, glibc aside, by the name that they are loaded under. */
export async function librariesOf(tree: string, programs: string[]): Promise<Record<string, string>> {
  const searchPath = [LIBRARY_FOLDER, `usr/${LIBRARY_FOLDER}`].map((folder) => join(tree, folder)).join(":");
  const found: Record<string, string> = {};
  for (const program of programs) {
    const args = ["--inhibit-cache", "--library-path", searchPath, "--list", join(tree, program)];
    const listing = await runTool(join(tree, LIBRARY_FOLDER, LOADER), args);
    for (const [, name = "", path = ""] of listing.matchAll(/^\s*(lib\S+) => (.+) \(0x/gm)) {
      // The loader falls back on this machine's own libraries, which must not end up in an image.
      if (!path.startsWith(tree)) {
        throw failed({ code: "LIBRARY_MISSING", message: `${program} needs ${name}, which no fetched package has` });
      }
      if (!GLIBC.includes(name)) found[name] = await realpath(path);
    }
  }
  return found;
}

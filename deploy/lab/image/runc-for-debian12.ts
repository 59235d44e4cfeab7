import { readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { sha256 } from "../../../lib/digest.js";

// The first bytes of an entry in an ELF file's table of needed versions: the hash of the name, and no flags.
const NEEDS_GLIBC_2_38: Buffer = Buffer.from("b89196060000", "hex");
const NEEDS_GLIBC_2_2_5: Buffer = Buffer.from("751a69090000", "hex");
const NAME_FIELD = 8;
const C23_STRTOL = "__isoc23_strtol";

/**
 * Upstream's runc is static, and runs on any host. Debian's needs glibc 2.38, which Debian 12 lacks, for one function:
 * C23's strtol, which also reads binary numbers. This copy is bound to the plain strtol. A loader of its own would not
 * do, since runc starts itself again through /proc/self/exe.
 */
export async function runcForDebian12(original: string): Promise<string> {
  const program = await readFile(original);
  const [newer, older] = [program.indexOf(NEEDS_GLIBC_2_38), program.indexOf(NEEDS_GLIBC_2_2_5)];
  const symbol = program.indexOf(`${C23_STRTOL}\0`);
  if ([newer, older, symbol].includes(-1)) return original;
  for (const field of [0, NAME_FIELD]) program.copy(program, newer + field, older + field, older + field + 4);
  program.write("strtol\0", symbol);
  const name = basename(original);
  const folder = await cached(name, sha256(program), (into) => writeFile(join(into, name), program, { mode: 0o755 }));
  return join(folder, name);
}

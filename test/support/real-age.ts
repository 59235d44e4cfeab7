import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { cached } from "../../lib/cache.js";
import { unpackPackages } from "../../lib/download/debian-packages.js";

/** Debian's age program, and a new key of its making in `folder`. */
export async function realAge(folder, name = "key.txt") {
  const programs = join(
    await cached("test-age", [], (into) => unpackPackages("bookworm", ["age"], into)),
    "age/usr/bin",
  );
  const [age, identity] = [join(programs, "age"), join(folder, name)];
  const keygen = (...args) => execFileSync(join(programs, "age-keygen"), args, { encoding: "utf8", stdio: "pipe" });
  keygen("-o", identity);
  return {
    age,
    identity,
    recipient: keygen("-y", identity).trim(),
    decrypt: (file) => execFileSync(age, ["--decrypt", "-i", identity, file], { maxBuffer: 2 ** 30 }),
  };
}

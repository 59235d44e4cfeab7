import { existsSync } from "node:fs";
import { link, mkdir, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { runTool } from "../../../lib/programs.js";

/** The user's settings may name a mirror or a proxy. micromamba fails if it is given a file that does not exist. */
function userSettings(name: string): string | undefined {
  const file = join(homedir(), name);
  return existsSync(file) ? file : undefined;
}

/** Runs `micromamba create` with these arguments, and writes only in `work`. Returns the prefix and the unpacked packages. */
export async function createCondaPrefix(work: string, args: string[]): Promise<{ prefix: string; unpacked: string }> {
  const [prefix, unpacked] = [join(work, "prefix"), join(work, "packages")];
  await mkdir(work);
  const env = {
    CONDARC: userSettings(".condarc"),
    MAMBARC: userSettings(".mambarc"),
    ...process.env,
    MAMBA_ROOT_PREFIX: work,
    CONDA_PKGS_DIRS: unpacked,
    // micromamba lists every prefix that it makes in the home folder.
    HOME: work,
    XDG_CACHE_HOME: work,
  };
  const options = ["--yes", "--override-channels", "--channel", "conda-forge"];
  await runTool("micromamba", ["create", ...options, "--prefix", prefix, ...args], { env });
  return { prefix, unpacked };
}

/** Returns a cached folder with just these files of these conda-forge packages, each under its base name. */
export function condaPrograms(name: string, packages: string[], files: string[], onFetch: () => void): Promise<string> {
  return cached(name, [packages, files], async (folder) => {
    onFetch();
    const work = join(folder, ".micromamba");
    const { prefix } = await createCondaPrefix(work, ["--no-deps", ...packages]);
    for (const file of files) await link(join(prefix, file), join(folder, basename(file)));
    await rm(work, { recursive: true });
  });
}

import { existsSync } from "node:fs";
import { link, mkdir, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { cached } from "../../../lib/cache/cached.js";
import { runTool } from "../../../lib/cache/run-tool.js";

/** They may name a mirror or a proxy. micromamba stops if it is told of a file that is not there. */
function userSettings(name: string): string | undefined {
  const file = join(homedir(), name);
  return existsSync(file) ? file : undefined;
}

/** A cached folder that holds just these files of these conda-forge packages, each under its base name. */
export function condaPrograms(name: string, packages: string[], files: string[], onFetch: () => void): Promise<string> {
  return cached(name, [packages, files], async (folder) => {
    onFetch();
    const work = join(folder, ".micromamba");
    await mkdir(work);
    const env = {
      CONDARC: userSettings(".condarc"),
      MAMBARC: userSettings(".mambarc"),
      ...process.env,
      MAMBA_ROOT_PREFIX: work,
      CONDA_PKGS_DIRS: join(work, "packages"),
      // micromamba lists every prefix that it makes in the home folder.
      HOME: work,
      XDG_CACHE_HOME: work,
    };
    const options = ["--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"];
    await runTool("micromamba", ["create", ...options, "--prefix", join(work, "prefix"), ...packages], { env });
    for (const file of files) await link(join(work, "prefix", file), join(folder, basename(file)));
    await rm(work, { recursive: true });
  });
}

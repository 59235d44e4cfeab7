import { link, mkdir, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { cached } from "../../lib/cache/cached.js";
import { runTool } from "../../lib/cache/run-tool.js";

/** A cached folder that holds just these files of these conda-forge packages, each under its base name. */
export function condaPrograms(name: string, packages: string[], files: string[], onFetch: () => void): Promise<string> {
  return cached(name, [packages, files], async (folder) => {
    onFetch();
    const work = join(folder, ".micromamba");
    await mkdir(work);
    const env = {
      CONDARC: join(homedir(), ".condarc"),
      MAMBARC: join(homedir(), ".mambarc"),
      ...process.env,
      MAMBA_ROOT_PREFIX: work,
      CONDA_PKGS_DIRS: join(work, "packages"),
      // micromamba lists every prefix that it makes in the home folder.
      HOME: work,
      XDG_CACHE_HOME: work,
    };
    const options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"];
    await runTool("micromamba", ["create", ...options, "--prefix", join(work, "prefix"), ...packages], { env });
    for (const file of files) await link(join(work, "prefix", file), join(folder, basename(file)));
    await rm(work, { recursive: true });
  });
}

import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withWorkFolder } from "../cache/cached.js";
import { runTool } from "../cache/run-tool.js";
import { debianSource, type Suite } from "./debian-mirror.js";

// Read after the machine's own settings: its proxy and credentials still apply, its hooks and extra indexes do not.
const APT_SETTINGS = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Default-Release;
#clear APT::Architectures;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::DEP-11-icons-small;
#clear Acquire::IndexTargets::deb::DEP-11-icons;
#clear Acquire::IndexTargets::deb::Contents-deb;
#clear Acquire::IndexTargets::deb::CNF;
Acquire::Languages "none";
Acquire::Retries "3";
APT::Update::Error-Mode "any";
// apt's own unprivileged user cannot enter a private cache folder.
APT::Sandbox::User "root";
`;

/** Options that keep everything apt reads as state, or writes, inside `folder`. */
async function preparePrivateApt(folder: string, suite: Suite): Promise<string[]> {
  const source = await debianSource(suite);
  for (const part of ["lists/partial", "archives/partial", "empty"]) {
    await mkdir(join(folder, part), { recursive: true });
  }
  await writeFile(join(folder, "sources.list"), `${source}\n`);
  await writeFile(join(folder, "apt.conf"), APT_SETTINGS);
  await writeFile(join(folder, "status"), "");
  const places = {
    "Dir::State": ".",
    "Dir::State::lists": "lists",
    "Dir::State::status": "status",
    "Dir::Cache": ".",
    "Dir::Cache::archives": "archives",
    "Dir::Cache::pkgcache": "pkgcache.bin",
    "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
    "Dir::Log": ".",
    "Dir::Etc::sourcelist": "sources.list",
    "Dir::Etc::sourceparts": "empty",
    "Dir::Etc::preferences": "no-preferences",
    "Dir::Etc::preferencesparts": "empty",
  };
  const overrides = Object.entries(places).flatMap(([key, path]) => ["-o", `${key}=${join(folder, path)}`]);
  return ["-q", "-c", join(folder, "apt.conf"), ...overrides];
}

/**
 * Unpacks each package into `<into>/<package>`, and gives their versions. It needs no root, runs no package's
 * scripts and follows no dependencies. apt checks the archive's signature.
 */
export async function unpackPackages(
  suite: Suite,
  packages: readonly string[],
  into: string,
): Promise<Record<string, string>> {
  const downloads = join(into, ".downloads");
  await mkdir(downloads, { recursive: true });
  await withWorkFolder(`apt-${suite}`, async (folder) => {
    const options = await preparePrivateApt(folder, suite);
    await runTool("apt-get", [...options, "update"]);
    await runTool("apt-get", [...options, "download", ...packages], { cwd: downloads });
  });
  const versions: Record<string, string> = {};
  await Promise.all(
    (await readdir(downloads)).map(async (file) => {
      const [name = "", version = ""] = file.split("_");
      versions[name] = decodeURIComponent(version);
      await runTool("dpkg-deb", ["-x", join(downloads, file), join(into, name)]);
    }),
  );
  await rm(downloads, { recursive: true });
  return versions;
}

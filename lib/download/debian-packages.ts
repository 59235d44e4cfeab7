import { existsSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withWorkFolder } from "../cache.js";
import { failed } from "../errors.js";
import { findTool, runTool } from "../programs.js";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const DEBIAN_SUITE = /^(bullseye|bookworm|trixie|forky|sid|oldstable|stable|testing|unstable)$/;

export type Suite = "bookworm" | "trixie" | "forky";

/** Picks Debian's own archive from lines of `<address> <suite> <component> <origin, if known>`. */
function pickMirror(indexTargets: string): string | undefined {
  const candidates = indexTargets
    .split("\n")
    .map((line) => line.split(" "))
    .filter(([, suite = "", component]) => component === "main" && DEBIAN_SUITE.test(suite));
  // Other vendors name their suites after Debian's, and the origin is unknown until apt has fetched its lists.
  const best =
    candidates.find(([, , , origin]) => origin === "Debian") ??
    candidates.find(([address = ""]) => /^\w+:\/\/[^/]+\/debian\/?$/.test(address)) ??
    candidates.find(([, suite]) => suite !== "stable");
  return best?.[0];
}

/** Returns a sources.list line for the suite, on the mirror that this machine's apt already uses. */
export async function debianSource(suite: Suite): Promise<string> {
  const list = ["indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT) $(ORIGIN)"];
  const noCacheFiles = ["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="];
  const listings = findTool("apt-get")
    ? await Promise.all([noCacheFiles, ["--no-release-info"]].map((more) => runTool("apt-get", [...list, ...more])))
    : [];
  const mirror = pickMirror(listings.join("\n"));
  if (mirror && existsSync(KEYRING)) return `deb [signed-by=${KEYRING}] ${mirror} ${suite} main`;
  throw failed({
    code: "NO_DEBIAN_MIRROR",
    message: mirror ? `${KEYRING} is missing` : "this machine's apt sources name no Debian mirror",
    next: "use a Debian machine with the package debian-archive-keyring",
  });
}

// apt reads these after the machine's settings, whose proxy and credentials apply, but not their hooks and indexes.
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

/** Returns the options that keep all of apt's state, and all that it writes, inside `folder`. */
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
 * Unpacks each package into `<into>/<package>`, and returns their versions. This needs no root, runs no package's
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

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { cached } from "../../lib/cache.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { describeInLab, type RealLab, SLIPWAY } from "./real-lab.js";

/** The last release. Today's code must open whatever that release stored, in a home, on hosts and in a cluster. */
const COMMIT = "9b41573";

function hasCommit(): boolean {
  try {
    execFileSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: packagePath("."), stdio: "ignore" });
    return true;
  } catch {
    return false;
  }
}

/** Like `describeInLab`. It also skips, and says so, in a shallow clone or an unpacked archive. */
export function describeWithEarlierRelease(title: string, body: () => void): void {
  if (hasCommit()) {
    describeInLab(title, body);
    return;
  }
  process.stderr.write(`Skipping "${title}", which builds the commit ${COMMIT}: this checkout has no such history\n`);
  describe.skip(title, body);
}

function lockedPackages(folder: string): Record<string, { integrity?: string }> {
  return JSON.parse(readFileSync(join(folder, "package-lock.json"), "utf8")).packages;
}

/** Copies this checkout's packages while they include all that the release locked, which spares a download. */
async function installPackages(folder: string): Promise<void> {
  const installed = lockedPackages(packagePath("."));
  const locked = Object.entries(lockedPackages(folder));
  if (locked.every(([path, { integrity }]) => installed[path]?.integrity === integrity))
    await runTool("cp", ["-aH", packagePath("node_modules"), join(folder, "node_modules")]);
  else await runTool("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd: folder });
}

/** Builds the release from git history, once for each cache, and returns the command that runs its CLI. */
export async function earlierSlipway(): Promise<string[]> {
  const built = await cached("earlier-release", COMMIT, async (folder) => {
    const archive = join(folder, "source.tar");
    await runTool("git", ["archive", "--output", archive, COMMIT], { cwd: packagePath(".") });
    await runTool("tar", ["-xf", archive], { cwd: folder });
    rmSync(archive);
    await installPackages(folder);
    await runTool("npm", ["run", "--silent", "build"], { cwd: folder });
  });
  return [process.execPath, join(built, "dist/cli/main.js")];
}

/** One release's CLI with one home, run where it reaches the lab's hosts. */
export interface Installation {
  home: string;
  /** The command, for `lab.daemon`. */
  argv: string[];
  slipway: RealLab["slipway"];
  json: RealLab["json"];
}

/** Today's CLI, unless `cli` is another. */
export function installationIn(lab: RealLab, home: string, cli: string[] = SLIPWAY): Installation {
  const argv = ["env", `SLIPWAY_HOME=${home}`, ...cli];
  const slipway = (...args: string[]) => lab.inside(...argv, ...args);
  const json = async (...args: string[]) => JSON.parse(await lab.succeeds(slipway(...args, "--json")));
  return { home, argv, slipway, json };
}

/**
 * A new home that only the earlier release has opened, with a lab image that the release made, under the name
 * `lab.image`. `today` is today's CLI in the same home, as a user has it after installing the new version.
 */
export async function earlierInstallation(
  lab: RealLab,
  imageFlags: string[] = [],
): Promise<{ earlier: Installation; today: Installation }> {
  const home = mkdtempSync(join(lab.home, "earlier-"));
  const cli = await earlierSlipway();
  // Outside the lab, since nothing can be downloaded inside.
  await runTool(process.execPath, [...cli.slice(1), "lab", "image", ...imageFlags], {
    env: { ...lab.env, SLIPWAY_HOME: home },
  });
  return { earlier: installationIn(lab, home, cli), today: installationIn(lab, home) };
}

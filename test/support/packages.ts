import { cpSync, mkdtempSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { SLIPWAY } from "./real-lab.js";

export async function buildArchive(folder) {
  return (await runTool(process.execPath, [packagePath("dist/deploy/archive/build-archive.js"), folder])).trim();
}

/** A git repository of the checkout as it is now. */
export async function freshRepository(parent) {
  const folder = mkdtempSync(join(parent, "source-"));
  cpSync(packagePath("."), folder, {
    recursive: true,
    filter: (path) => !["node_modules", "dist", ".git"].includes(basename(path)),
  });
  for (const args of ["init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm test"])
    await runTool("git", args.split(" "), { cwd: folder });
  return folder;
}

/** Copies a file or a folder of this machine into a folder on a lab host. */
export function copyTo(lab, number, source, folder) {
  const script = `tar -C "$(dirname "$1")" -c "$(basename "$1")" | "\${@:3}" lab exec host${number} -- sh -c 'mkdir -p "$0" && tar -C "$0" -x' "$2"`;
  return runTool("bash", ["-o", "pipefail", "-c", script, "copy", source, folder, ...SLIPWAY], { env: lab.env });
}

/** The blocks of shell in one section of the manual. */
export function commandsIn(page, heading) {
  const [, section] = readFileSync(packagePath("docs", page), "utf8").split(`\n## ${heading}\n`);
  return [...section.split("\n## ")[0].matchAll(/^```sh\n(.*?)^```/gms)].map(([, commands]) => commands);
}

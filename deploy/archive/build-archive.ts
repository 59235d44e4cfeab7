import { chmod, cp, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { sha256 } from "../../lib/digest.js";
import { bundledAgePath, locateAge, OWN_ARCHITECTURE } from "../../lib/download/locate-age.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { needsOf } from "../base-image/portable-programs.js";
import { NODE_FOLDER, placeSupportedNode, SYSTEM_LIBRARY } from "./supported-node.js";

/** Returns the minor version of the oldest glibc that has every symbol that the program needs. */
async function glibcFor(program: string, carried: string[]): Promise<number> {
  const content = await readFile(program);
  const foreign = needsOf(content).libraries.filter(
    (library) => !SYSTEM_LIBRARY.test(library) && !carried.includes(library),
  );
  if (foreign.length > 0)
    throw new Error(`${program} needs ${foreign.join(", ")}, which other machines may lack: use its upstream build`);
  const versions = content.toString("latin1").matchAll(/\0GLIBC_2\.(\d+)(?=[.\0])/g);
  return Math.max(0, ...Array.from(versions, ([, minor]) => Number(minor)));
}

/** Writes the archive and its checksum into `destination`, from a built checkout. */
async function buildArchive(destination: string, work: string): Promise<void> {
  const { version } = JSON.parse(await readFile(packagePath("package.json"), "utf8")) as { version: string };
  const root = join(work, "slipway");
  await runTool("npm", ["pack", "--ignore-scripts", "--pack-destination", work], { cwd: packagePath(".") });
  await runTool("tar", ["-xzf", `slipway-${version}.tgz`, "--transform", "s/^package/slipway/"], { cwd: work });
  await cp(packagePath("package-lock.json"), join(root, "package-lock.json"));
  // The optional dependencies are native code, which would tie the archive to this machine.
  await runTool("npm", ["ci", "--omit=dev", "--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund"], {
    cwd: root,
  });
  const files = {
    "bin/slipway": packagePath("deploy/archive/slipway"),
    "libexec/guard-nats-server": packagePath("cli/server/guard-nats-server.sh"),
    "libexec/nats-server": await locateNatsServer(process.env.SLIPWAY_NATS_SERVER ?? "", console.error),
  };
  for (const [path, source] of Object.entries(files)) {
    await cp(source, join(root, path), { dereference: true });
    await chmod(join(root, path), 0o755);
  }
  await cp(await locateAge(OWN_ARCHITECTURE), join(root, bundledAgePath(OWN_ARCHITECTURE)));
  await placeSupportedNode(join(root, NODE_FOLDER));
  await symlink(join(basename(NODE_FOLDER), "bin/node"), join(root, "libexec/node"));

  const packed = await readdir(join(root, "libexec"), { recursive: true, withFileTypes: true });
  const carried = packed.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  const libraries = carried.map((file) => basename(file));
  const glibc = Math.max(...(await Promise.all(carried.map((file) => glibcFor(file, libraries)))));

  const name = `slipway-${version}-linux-${process.arch}.tar.gz`;
  const archive = resolve(destination, name);
  await runTool("tar", ["-czf", archive, "--owner=0", "--group=0", "--mode=go=rX", "slipway"], { cwd: work });
  await writeFile(`${archive}.sha256`, `${sha256(await readFile(archive))}  ${name}\n`);
  const node = (await runTool(join(root, "libexec/node"), ["--version"])).trim();
  console.error(`It holds Node ${node}, and needs glibc 2.${glibc} or newer.`);
  process.stdout.write(`${archive}\n`);
}

const work: string = await mkdtemp(join(tmpdir(), "slipway-archive-"));
await buildArchive(process.argv[2] ?? ".", work).finally(() => rm(work, { recursive: true, force: true }));

import { existsSync } from "node:fs";
import { cp, readdir, readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { extract } from "tar";
import { cached } from "../../lib/cache.js";
import { Downloads } from "../../lib/download/downloads.js";
import { findTool } from "../../lib/programs.js";
import { needsOf } from "../base-image/portable-programs.js";
import { createCondaPrefix } from "../lab/image/sources.js";

/** The LTS releases that still get fixes. Slipway also runs on Node 20, but does not ship it in an archive. */
const SUPPORTED_MAJORS: number[] = [22, 24];
const NEWEST_MAJOR: number = Math.max(...SUPPORTED_MAJORS);

/**
 * Node's folder in the archive. conda-forge's OpenSSL has its configuration path compiled in, so it is relocated to
 * this.
 */
export const NODE_FOLDER = "libexec/nodejs";

/** Matches the libraries that every Linux with glibc has. */
export const SYSTEM_LIBRARY: RegExp = /^(ld-linux.*|lib(c|m|dl|pthread|rt|resolv|gcc_s|stdc\+\+))\.so/;

const librariesOf = async (file: string): Promise<string[]> => needsOf(await readFile(file)).libraries;
const copy = (from: string, to: string): Promise<void> => cp(from, to, { dereference: true });

/** conda-forge's build is a small program with shared libraries, which it finds in ../lib. */
function fromConda(): Promise<string> {
  return cached("node", [NEWEST_MAJOR, NODE_FOLDER], async (folder) => {
    const work = join(folder, ".micromamba");
    const request = ["--relocate-prefix", `/opt/slipway/${NODE_FOLDER}`, `nodejs=${NEWEST_MAJOR}`];
    const { prefix, unpacked } = await createCondaPrefix(work, request);
    const paths = new Set(["bin/node"]);
    for (const path of paths) {
      await copy(join(prefix, path), join(folder, path));
      for (const name of await librariesOf(join(prefix, path)))
        if (existsSync(join(prefix, "lib", name))) paths.add(`lib/${name}`);
    }
    for (const path of await readdir(unpacked, { recursive: true })) {
      const [, name, file] = /([^/]+)\/info\/licenses\/([^/]+)$/.exec(path) ?? [];
      if (name && file) await cp(join(unpacked, path), join(folder, "licenses", name, file), { recursive: true });
    }
    await rm(work, { recursive: true });
  });
}

/** Downloads the newest release of the newest supported major, and checks it against Node's published checksums. */
export async function nodeFromUpstream(downloads: Downloads): Promise<string> {
  const list = `https://nodejs.org/dist/latest-v${NEWEST_MAJOR}.x/SHASUMS256.txt`;
  const line = new RegExp(`^(\\w{64}) +(node-(v[\\d.]+)-linux-${process.arch})\\.tar\\.gz$`, "m");
  const [, sha256, name, version] = line.exec(await downloads.text(list)) ?? [];
  if (!sha256) throw new Error(`${list} names no build for ${process.arch}: run this on Node ${NEWEST_MAJOR} instead`);
  return cached("node", sha256, async (cwd) => {
    const { file } = await downloads.pinnedFile({ url: `https://nodejs.org/dist/${version}/${name}.tar.gz`, sha256 });
    await extract({ file, cwd, strip: 1, strict: true, preserveOwner: false }, [`${name}/bin/node`, `${name}/LICENSE`]);
  });
}

/** Returns a folder with bin/node of the newest supported major, and its libraries and licences. */
export const fetchNewestNode = (): Promise<string> =>
  findTool("micromamba") ? fromConda() : nodeFromUpstream(new Downloads());

/** Puts Node in `folder`: the running one if it is supported and portable, and otherwise a downloaded one. */
export async function placeSupportedNode(folder: string): Promise<void> {
  const isPortable = (await librariesOf(process.execPath)).every((name) => SYSTEM_LIBRARY.test(name));
  if (!isPortable || !SUPPORTED_MAJORS.includes(Number.parseInt(process.versions.node, 10)))
    return cp(await fetchNewestNode(), folder, { recursive: true });
  await copy(process.execPath, join(folder, "bin/node"));
  const licence = ["LICENSE", "share/doc/nodejs/copyright"]
    .map((path) => join(dirname(process.execPath), "..", path))
    .find(existsSync);
  if (licence) await copy(licence, join(folder, "LICENSE"));
}

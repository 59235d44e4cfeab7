import { existsSync } from "node:fs";
import { copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { packagePath } from "../package-path.js";
import { runTool } from "../programs.js";
import { cachedProgram, downloadRelease } from "./cached-program.js";
import { unpackPackages } from "./debian-packages.js";

const ARCHIVE = "age.tar.gz";
const RELEASE = "v1.2.1";
const RELEASE_CHECKSUMS: Record<string, string> = {
  amd64: "7df45a6cc87d4da11cc03a539a7470c15b1041ab2b396af088fe9990f7c79d50",
  arm64: "57fd79a7ece5fe501f351b9dd51a82fbee1ea8db65a8839db17f5c080245e99f",
};
const DEBIAN_LOADERS: Record<string, { folder: string; loader: string }> = {
  amd64: { folder: "x86_64-linux-gnu", loader: "ld-linux-x86-64.so.2" },
  arm64: { folder: "aarch64-linux-gnu", loader: "ld-linux-aarch64.so.1" },
};

export const OWN_ARCHITECTURE: string = process.arch === "x64" ? "amd64" : process.arch;

/** Returns the path of the program within the package, where Slipway's own archive ships it. */
export const bundledAgePath = (architecture: string): string => `libexec/age-${architecture}.tar.gz`;

const releaseUrl = (architecture: string): string =>
  `https://github.com/FiloSottile/age/releases/download/${RELEASE}/age-${RELEASE}-linux-${architecture}.tar.gz`;

/** Debian's build needs a newer C library than many hosts have, so it is packed with that library and its loader. */
async function fromDebian(architecture: string, scratch: string): Promise<string> {
  const system = architecture === OWN_ARCHITECTURE ? DEBIAN_LOADERS[architecture] : undefined;
  if (!system) throw new Error(`this machine is not ${architecture}`);
  await unpackPackages("trixie", ["age", "libc6"], join(scratch, "packages"));
  const parts = {
    age: "age/usr/bin/age",
    LICENSE: "age/usr/share/doc/age/copyright",
    "ld.so": `libc6/usr/lib/${system.folder}/${system.loader}`,
    "libc.so.6": `libc6/usr/lib/${system.folder}/libc.so.6`,
    "libc.LICENSE": "libc6/usr/share/doc/libc6/copyright",
  };
  await mkdir(join(scratch, "age"));
  for (const [name, path] of Object.entries(parts))
    await copyFile(join(scratch, "packages", path), join(scratch, "age", name));
  await runTool("tar", ["-czf", join(scratch, ARCHIVE), "-C", scratch, "age"]);
  return join(scratch, ARCHIVE);
}

async function fromRelease(architecture: string, scratch: string): Promise<string> {
  const sha256 = RELEASE_CHECKSUMS[architecture];
  if (!sha256) throw new Error(`no checksum is pinned for ${architecture}`);
  await copyFile(await downloadRelease(releaseUrl(architecture), sha256), join(scratch, ARCHIVE));
  return join(scratch, ARCHIVE);
}

/**
 * Returns the age program for Linux hosts of this architecture, as a gzipped tar file that holds age/age, like age's
 * own releases. It is the copy that came with Slipway, or a cached one that is fetched on first use.
 */
export async function locateAge(architecture: string): Promise<string> {
  const bundled = packagePath(bundledAgePath(architecture));
  if (existsSync(bundled)) return bundled;
  return cachedProgram({
    name: "age",
    build: { release: RELEASE, architecture },
    file: ARCHIVE,
    sources: {
      "Debian's package": (scratch) => fromDebian(architecture, scratch),
      "age's release": (scratch) => fromRelease(architecture, scratch),
    },
    failure: {
      code: "AGE_NOT_FOUND",
      message: `spec.snapshots.recipients needs the age program for ${architecture} masters, which could not be fetched`,
      next: `save ${releaseUrl(architecture)} as ${bundled} where the host agent runs`,
    },
  });
}

// keepalived and igzip are published only as source code, so they come from Debian, with the libraries that they load.
import { readFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { gunzipSync } from "node:zlib";
import xz from "xz-decompress";
import type { Downloads } from "../../lib/download/downloads.js";
import { failed } from "../../lib/errors.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { FileTree } from "../../lib/images/file-tree.js";

export const DEBIAN_SUITE = "trixie";
export const DEBIAN_ARCHIVE = "https://ftp.debian.org/debian";

/** Debian builds keepalived with SNMP and D-Bus, which account for most of these. */
export const DEBIAN_PACKAGES: string[] = [
  ...["isal", "libisal2"],
  ...["keepalived", "libc6", "libgcc-s1", "libssl3t64", "zlib1g", "libzstd1", "libpcre2-8-0", "libsystemd0", "libcap2"],
  ...["libnl-3-200", "libnl-genl-3-200", "libnftnl11", "libmnl0"],
  ...["libsnmp40t64", "libperl5.40", "libcrypt1", "libsensors5", "libpci3", "libudev1", "libwrap0"],
  ...["libglib2.0-0t64", "libmount1", "libblkid1", "libselinux1", "libffi8", "libatomic1"],
];

/** The packages keep everything in /usr, but programs name their loader by these older paths. */
export const emptyDebianSystem = (): FileTree =>
  new FileTree().apply({ lib: { link: "usr/lib" }, lib64: { link: "usr/lib64" } });

function lacking(where: string, what: string): Error {
  const next = "check that the mirror serves Debian's archive unchanged";
  return failed({ code: "PART_MISSING", message: `${where} does not hold ${what}`, next });
}

/** Returns the text that lists the architecture's packages, checked against the suite's Release file. */
async function packageIndex(architecture: string, downloads: Downloads): Promise<string> {
  const [suite, path] = [`${DEBIAN_ARCHIVE}/dists/${DEBIAN_SUITE}`, `main/binary-${architecture}/Packages.gz`];
  const rows = [...(await downloads.text(`${suite}/Release`)).matchAll(/^ ([0-9a-f]{64}) +\d+ (\S+)$/gm)];
  const sha256 = rows.find(([, , listed]) => listed === path)?.[1];
  if (!sha256) throw lacking(`${suite}/Release`, `a checksum for ${path}`);
  const { file } = await downloads.pinnedFile({ url: `${suite}/${path}`, sha256 });
  return gunzipSync(await readFile(file)).toString();
}

function findPackage(index: string[], name: string): { url: string; sha256: string; version: string } {
  const entry = index.findLast((each) => each.startsWith(`Package: ${name}\n`)) ?? "";
  // A version may begin with Debian's own epoch, such as `1:`.
  const fields = [/^Filename: (pool\/\S+)$/m, /^SHA256: ([0-9a-f]{64})$/m, /^Version: (?:\d+:)?(\S+)$/m];
  const [path, sha256, version] = fields.map((field) => field.exec(entry)?.[1]);
  if (!path || !sha256 || !version) throw lacking(`Debian ${DEBIAN_SUITE}`, `the package ${name}`);
  return { url: `${DEBIAN_ARCHIVE}/${path}`, sha256, version };
}

const AR = { magicBytes: 8, headerBytes: 60, nameEnd: 16, sizeStart: 48, sizeEnd: 58 } as const;

/** Returns the tar of a package's files. A package is an `ar` archive, whose members start at even offsets. */
function filesIn(archive: Buffer, name: string): AsyncIterable<Uint8Array> {
  for (let at: number = AR.magicBytes; at < archive.length; ) {
    const [header, start] = [archive.toString("latin1", at, at + AR.headerBytes), at + AR.headerBytes];
    const size = Number(/^\d+/.exec(header.slice(AR.sizeStart, AR.sizeEnd))?.[0]);
    if (/^data\.tar\.xz\/? *$/.test(header.slice(0, AR.nameEnd)))
      return Readable.fromWeb(new xz.XzReadableStream(new Blob([archive.subarray(start, start + size)]).stream()));
    at = start + size + (size % 2);
  }
  throw lacking(`the package ${name}`, "data.tar.xz");
}

/** Unpacks the packages, and returns the programs' versions. Unlike apt, this works on any system and architecture. */
export async function fetchDebianPrograms(
  architecture: string,
  downloads: Downloads,
  scratch: BlobStore,
): Promise<{ tree: FileTree; versions: Record<string, string> }> {
  const index = (await packageIndex(architecture, downloads)).split("\n\n");
  const tree = emptyDebianSystem();
  for (const name of DEBIAN_PACKAGES) {
    const { file } = await downloads.pinnedFile(findPackage(index, name));
    await tree.unpack(filesIn(await readFile(file), name), scratch, "usr/share");
  }
  const versionOf = (name: string): string => findPackage(index, name).version;
  return { tree, versions: { keepalived: versionOf("keepalived"), "isa-l": versionOf("isal") } };
}

import { posix } from "node:path";
import { failed } from "../../lib/errors.js";
import type { FileTree } from "../../lib/images/file-tree.js";
import { type Entries, type FileEntry, moved } from "../../lib/images/tar.js";

export interface ElfNeeds {
  /** The loader is empty for a static program and for a library. */
  loader: string;
  libraries: string[];
}

const SEGMENT = { load: 1, dynamic: 2, interpreter: 3 } as const;
const TAG = { needed: 1, strings: 5 } as const;
const DYNAMIC_ENTRY_BYTES = 16;

/** Reads what a 64-bit little-endian ELF file loads. Unlike `ldd`, this runs nothing and works for any architecture. */
export function needsOf(file: Buffer): ElfNeeds {
  if (file.toString("hex", 0, 6) !== "7f454c460201") return { loader: "", libraries: [] };
  const number = (at: number): number => Number(file.readBigUInt64LE(at));
  const text = (at: number): string => file.toString("utf8", at, file.indexOf(0, at));
  const segments = Array.from({ length: file.readUInt16LE(56) }, (_, index) => {
    const at = number(32) + index * file.readUInt16LE(54);
    return { type: file.readUInt32LE(at), offset: number(at + 8), address: number(at + 16), size: number(at + 32) };
  });
  const interpreter = segments.find(({ type }) => type === SEGMENT.interpreter);
  const { offset = 0, size = 0 } = segments.find(({ type }) => type === SEGMENT.dynamic) ?? {};
  const count = size / DYNAMIC_ENTRY_BYTES;
  const entries = Array.from({ length: count }, (_, index) => offset + index * DYNAMIC_ENTRY_BYTES);
  const valuesOf = (tag: number): number[] => entries.filter((at) => number(at) === tag).map((at) => number(at + 8));
  const [address = 0] = valuesOf(TAG.strings);
  const holder = segments.findLast((segment) => segment.type === SEGMENT.load && segment.address <= address);
  const strings = address - (holder?.address ?? 0) + (holder?.offset ?? 0);
  return {
    loader: interpreter ? text(interpreter.offset) : "",
    libraries: valuesOf(TAG.needed).map((at) => text(strings + at)),
  };
}

const PROGRAM_FOLDERS: string[] = ["usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin"];
const LIBRARY_FOLDERS: string[] = ["usr/local/lib", "usr/lib", "lib", "usr/lib64", "lib64"].flatMap((folder) => [
  ...["x86_64", "aarch64"].map((machine) => `${folder}/${machine}-linux-gnu`),
  folder,
]);
// glibc loads this library when a thread ends, although no program names it.
const UNWINDER = "libgcc_s.so.1";

const find = (tree: FileTree, folders: string[], name: string): string | undefined =>
  folders.map((folder) => `${folder}/${name}`).find((path) => tree.get(path));

const findProgram = (tree: FileTree, name: string): string | undefined => find(tree, PROGRAM_FOLDERS, name);

export function partOf(tree: FileTree, path: string | undefined, what: string): FileEntry {
  const entry = path === undefined ? undefined : tree.get(path);
  if (entry && "file" in entry) return { ...entry, mode: 0o755 };
  const next = "choose another version of that part with --with";
  throw failed({ code: "PART_MISSING", message: `the downloads do not hold ${what}`, next });
}

/** Returns the libraries that these files load, under the names that they are loaded by. */
export async function librariesOf(tree: FileTree, paths: string[]): Promise<Entries> {
  const found: Entries = {};
  const ahead = [...paths];
  for (const path of ahead) {
    for (const name of needsOf((await tree.read(path)) ?? Buffer.alloc(0)).libraries) {
      if (found[name]) continue;
      const library = find(tree, LIBRARY_FOLDERS, name);
      found[name] = partOf(tree, library, `${name}, which ${path} loads`);
      if (library) ahead.push(library);
    }
  }
  return found;
}

/** Returns iptables' extensions, by their paths in the tree. */
export function firewallExtensions(tree: FileTree): Entries {
  const folder = find(tree, LIBRARY_FOLDERS, "xtables") ?? "";
  const paths = folder ? Object.keys(tree.under(folder)).map((name) => `${folder}/${name}`) : [];
  return Object.fromEntries(paths.map((path) => [path, partOf(tree, path, path)]));
}

/** Each program becomes a script that starts it through its own loader and libraries, so that any host can run it. */
async function portable(tree: FileTree, names: string[], plugins: string[], loaderFlags = ""): Promise<Entries> {
  const entries: Entries = {};
  const unwinder = find(tree, LIBRARY_FOLDERS, UNWINDER);
  if (unwinder) entries[`lib/${UNWINDER}`] = partOf(tree, unwinder, UNWINDER);
  for (const name of names) {
    const path = findProgram(tree, name) ?? name;
    entries[`lib/${name}.bin`] = partOf(tree, path, name);
    const { loader } = needsOf((await tree.read(path)) ?? Buffer.alloc(0));
    // The process is named after its loader's file.
    if (loader) entries[`lib/${name}`] = partOf(tree, loader, loader);
    const start = loader ? `"$here/lib/${name}" --library-path "$here/lib" ${loaderFlags}` : "";
    const text = `#!/bin/sh\nhere=\${0%/*}\nXTABLES_LIBDIR=$here/xtables exec ${start} "$here/lib/${name}.bin" "$@"\n`;
    Object.assign(entries, moved(await librariesOf(tree, [path, ...plugins]), "lib"), {
      [name]: { text, mode: 0o755 },
    });
  }
  return entries;
}

/** HAProxy reloads by starting its first argument again. */
export const portableProxy = (tree: FileTree): Promise<Entries> => portable(tree, ["haproxy"], [], '--argv0 "$0"');

/** igzip, of Intel's library ISA-L, reads gzip's format in about a quarter of gzip's time. */
export const portableDecompressor = (tree: FileTree): Promise<Entries> => portable(tree, ["igzip"], []);

/** Debian's build refuses to start without its build options, which it also looks for beside its first argument. */
export async function portableKeepalived(tree: FileTree): Promise<Entries> {
  const options = partOf(tree, "etc/keepalived/keepalived.config-opts", "keepalived's build options");
  return {
    ...(await portable(tree, ["keepalived"], [])),
    "lib/keepalived.bin.config-opts": { ...options, mode: 0o644 },
  };
}

/**
 * Bundles the tools that a minimal host lacks. kube-proxy's image has conntrack in the versions whose kubeadm needs it.
 */
export async function portableHostTools(tree: FileTree): Promise<Entries> {
  const optional = ["xtables-nft-multi", "conntrack", "ipset"].filter((name) => findProgram(tree, name));
  const extensions = firewallExtensions(tree);
  return {
    ...(await portable(tree, ["xtables-legacy-multi", ...optional], Object.keys(extensions))),
    ...Object.fromEntries(Object.entries(extensions).map(([path, file]) => [`xtables/${posix.basename(path)}`, file])),
  };
}

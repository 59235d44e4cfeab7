import { chmod, constants, copyFile, mkdir, mkdtemp, symlink, writeFile } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { messageOf } from "../../lib/errors.js";
import { readChunks } from "../../lib/files.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { FileTree, isUnder } from "../../lib/images/file-tree.js";
import { type Entries, moved } from "../../lib/images/tar.js";
import { show } from "../../lib/messages.js";
import type { Source } from "./build-context.js";
import { type Dialect, InstructionError } from "./kubefile/instruction.js";

// Kubefiles say `COPY imageList manifests`, relying on folders that sealer's base images have and others may lack.
const USUAL_FOLDERS: string[] = ["bin", "charts", "etc", "manifests", "plugin", "plugins", "scripts", "statics"];

/** Unpacks a source that is a local tar archive, as `ADD` does. */
export async function unpacked(source: Source, scratch: BlobStore): Promise<Source> {
  const { name, entry } = source;
  if (!("file" in entry) || !/\.(tar|tar\.gz|tgz)$/.test(name)) return source;
  try {
    return { name: ".", entry, content: (await new FileTree().unpack(readChunks(entry.file), scratch)).under("") };
  } catch (error) {
    const next = "check the archive, or take it as it is with COPY";
    throw new InstructionError(`${show(name)} cannot be unpacked: ${messageOf(error)}`, next);
  }
}

/**
 * Decides where COPY puts its sources. From sealer 0.9 on, the rules are a Dockerfile's. In 0.8, the target is always a
 * folder, and a copied folder keeps its name.
 */
export function placeSources(sources: Source[], target: string, rootfs: FileTree, dialect: Dialect): Entries {
  const top = posix.normalize(target.replace(/^\/+/, ""));
  if (isUnder(top, "..")) throw new InstructionError(`${show(target)} leads out of the image`, "name a path inside it");
  const intoFolder =
    dialect === "0.8" ||
    sources.length > 1 ||
    /(^|\/)\.?$/.test(target) ||
    rootfs.isFolder(top) ||
    USUAL_FOLDERS.includes(top);
  const placed: Entries = {};
  for (const { name, entry, content } of sources) {
    const path = posix.join(top, (content ? dialect === "0.8" : intoFolder) ? name : "");
    const entries = content ? { [path]: { folder: 0o755 }, ...moved(content, path) } : { [path]: entry };
    for (const [each, file] of Object.entries(entries)) {
      // A host refuses to write through a link, so the layer names the real place.
      const real =
        "folder" in file ? rootfs.resolve(each) : posix.join(rootfs.resolve(posix.dirname(each)), posix.basename(each));
      if (real && !("folder" in file && rootfs.isFolder(real))) placed[real] = file;
    }
  }
  for (const path of Object.keys(placed)) checkRoomFor(path, placed, rootfs);
  return placed;
}

function checkRoomFor(path: string, placed: Entries, rootfs: FileTree): void {
  const isFolder = "folder" in (placed[path] ?? {});
  const clashes = rootfs.entries.has(path) && rootfs.isFolder(path) !== isFolder;
  const parents = path
    .split("/")
    .slice(0, -1)
    .map((_, index, parts) => parts.slice(0, index + 1).join("/"));
  const blocker = clashes ? path : parents.find((parent) => rootfs.entries.has(parent) && !rootfs.isFolder(parent));
  if (!blocker) return;
  const next = "end a target that is a folder with /, here and in earlier lines";
  throw new InstructionError(`${show(blocker)} would be both a file and a folder`, next);
}

/** Writes the entries to a new folder among the scratch files. Links come last, so that nothing is written through one. */
export async function writeFolder(entries: Entries, scratch: BlobStore): Promise<string> {
  const top = await mkdtemp(join(scratch.folder, "folder-"));
  for (const [path, entry] of Object.entries(entries)) {
    const target = join(top, path);
    await mkdir("folder" in entry ? target : dirname(target), { recursive: true });
    if ("file" in entry) await copyFile(entry.file, target, constants.COPYFILE_FICLONE);
    if ("text" in entry) await writeFile(target, entry.text);
    if ("file" in entry || "text" in entry) await chmod(target, entry.mode ?? 0o644);
  }
  for (const [path, entry] of Object.entries(entries)) if ("link" in entry) await symlink(entry.link, join(top, path));
  return top;
}

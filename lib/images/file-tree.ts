import { lstat, readdir, readFile, readlink } from "node:fs/promises";
import { join, posix } from "node:path";
import { digestOfFile } from "../digest.js";
import type { BlobStore } from "./blob-store.js";
import { OPAQUE, WHITEOUT } from "./layer.js";
import { type Entries, type Entry, innerPath, readTar } from "./tar.js";

const MOST_LINKS = 40;

export const isUnder = (path: string, folder: string): boolean =>
  folder === "" || path === folder || path.startsWith(`${folder}/`);

/** A root file system, held as a list. No link in it can lead to a file of this machine. */
export class FileTree {
  readonly entries = new Map<string, Entry>();

  /** Lays the entries over the tree, as a layer with whiteouts. */
  apply(layer: Entries): this {
    const added: [string, Entry][] = [];
    for (const [path, entry] of Object.entries(layer)) {
      const [folder, name] = [innerPath(posix.dirname(path)), posix.basename(path)];
      if (name === OPAQUE) this.#remove(folder);
      else if (name.startsWith(WHITEOUT)) this.#remove(posix.join(folder, name.slice(WHITEOUT.length)));
      else added.push([path, entry]);
    }
    for (const [path, entry] of added) {
      if (!("folder" in entry) && "folder" in (this.entries.get(path) ?? {})) this.#remove(path);
      this.entries.set(path, entry);
      for (let up = posix.dirname(path); up !== "." && !this.entries.has(up); up = posix.dirname(up))
        this.entries.set(up, { folder: 0o755 });
    }
    return this;
  }

  /** Applies a tar, whose files go into `blobs`. */
  async unpack(tar: AsyncIterable<Uint8Array>, blobs: BlobStore, skipped?: string): Promise<this> {
    const layer = new Map<string, Entry>();
    await readTar(tar, async ({ header, path, content }) => {
      if (path === "" || (skipped && isUnder(path, skipped))) return;
      const mode = (header.mode ?? 0o644) & 0o7777;
      if (header.type === "directory") layer.set(path, { folder: mode });
      else if (header.type === "symlink") layer.set(path, { link: header.linkname ?? "" });
      else if (header.type === "link") {
        const target = innerPath(header.linkname ?? "");
        const original = layer.get(target) ?? this.entries.get(target);
        if (original) layer.set(path, original);
      } else if (header.type === "file") {
        const digest = await blobs.add(content);
        layer.set(path, { file: blobs.pathOf(digest), digest, mode });
      }
    });
    return this.apply(Object.fromEntries(layer));
  }

  /** Returns the path with every link in it followed. */
  resolve(path: string): string {
    const [done, ahead]: [string[], string[]] = [[], path.split("/")];
    for (let links = 0, part = ahead.shift(); part !== undefined; part = ahead.shift()) {
      if (part === "..") done.pop();
      if (["", ".", ".."].includes(part)) continue;
      const entry = this.entries.get([...done, part].join("/"));
      if (entry && "link" in entry && links++ < MOST_LINKS) {
        if (entry.link.startsWith("/")) done.length = 0;
        ahead.unshift(...entry.link.split("/"));
      } else done.push(part);
    }
    return done.join("/");
  }

  get(path: string): Entry | undefined {
    return this.entries.get(this.resolve(path));
  }

  isFolder(path: string): boolean {
    return this.resolve(path) === "" || "folder" in (this.get(path) ?? {});
  }

  /** Returns undefined unless the path is a file. */
  async read(path: string): Promise<Buffer | undefined> {
    const entry = this.get(path);
    if (entry && "text" in entry) return Buffer.from(entry.text);
    return entry && "file" in entry ? readFile(entry.file) : undefined;
  }

  /** Returns everything below a folder, with paths relative to that folder. */
  under(folder: string): Entries {
    const top = this.resolve(folder);
    const inside = [...this.entries].filter(([path]) => path !== top && isUnder(path, top));
    return Object.fromEntries(inside.map(([path, entry]) => [top ? path.slice(top.length + 1) : path, entry]));
  }

  #remove(top: string): void {
    for (const path of this.entries.keys()) if (isUnder(path, top)) this.entries.delete(path);
  }
}

/**
 * Returns undefined for a socket, pipe or device. Group and other write bits are dropped, so the umask does not matter.
 */
export async function entryAt(file: string): Promise<Entry | undefined> {
  const stats = await lstat(file);
  const mode = stats.mode & 0o755;
  if (stats.isSymbolicLink()) return { link: await readlink(file) };
  if (stats.isDirectory()) return { folder: mode };
  return stats.isFile() ? { file, mode, digest: await digestOfFile(file) } : undefined;
}

/** Reads a folder of this machine without following symbolic links. */
export async function readFolder(
  top: string,
  isWanted: (path: string) => boolean = () => true,
  entersUnwanted = true,
): Promise<Entries> {
  const found: [string, Entry][] = [];
  const visit = async (folder: string): Promise<void> => {
    for (const item of await readdir(join(top, folder), { withFileTypes: true })) {
      const path = posix.join(folder, item.name);
      const entry = isWanted(path) ? await entryAt(join(top, path)) : undefined;
      if (entry) found.push([path, entry]);
      if (item.isDirectory() && (entry || entersUnwanted)) await visit(path);
    }
  };
  await visit("");
  return Object.fromEntries(found);
}

import { stat } from "node:fs/promises";
import { join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Pack, pack } from "tar-stream";
import { verified } from "../digest/verify.js";
import { failed, hasProblem } from "../errors/slipway-error.js";
import { readChunks } from "../files/chunks.js";

/** A `file` without a digest lies in the cache, whose paths stand for their content. */
export type FileEntry = { file: string; digest?: string; mode?: number };
export type Entry = FileEntry | { text: string; mode?: number } | { link: string } | { folder: number };
export type Entries = Record<string, Entry>;

export interface StreamEntry {
  size: number;
  open(): AsyncIterable<Uint8Array>;
}

/** A layer is cached under its files' digests, so one that is edited meanwhile must not get in. */
async function* contentOf({ file, digest }: FileEntry): AsyncGenerator<Uint8Array> {
  try {
    yield* digest ? verified(readChunks(file), digest) : readChunks(file);
  } catch (error) {
    if (!hasProblem(error, "DIGEST_MISMATCH")) throw error;
    throw failed({
      code: "FILE_CHANGED",
      file,
      message: "it changed while it was read",
      next: "run the command again",
    });
  }
}

async function addEntries(archive: Pack, entries: Record<string, Entry | StreamEntry>): Promise<void> {
  const all = new Map(Object.entries(entries));
  for (const path of Object.keys(entries)) {
    for (let parent = posix.dirname(path); parent !== "." && !all.has(parent); parent = posix.dirname(parent))
      all.set(parent, { folder: 0o755 });
  }
  for (const [name, entry] of [...all].sort(([a], [b]) => (a < b ? -1 : 1))) {
    // A fixed time makes equal content give equal digests.
    const header = { name, mtime: new Date(0) };
    const stream = (content: AsyncIterable<Uint8Array>, size: number, mode: number): Promise<void> =>
      pipeline(content, archive.entry({ ...header, mode, size }) as unknown as NodeJS.WritableStream);
    if ("folder" in entry) archive.entry({ ...header, type: "directory", mode: entry.folder });
    else if ("link" in entry) archive.entry({ ...header, type: "symlink", mode: 0o777, linkname: entry.link });
    else if ("text" in entry) archive.entry({ ...header, mode: entry.mode ?? 0o644 }, entry.text);
    else if ("open" in entry) await stream(entry.open(), entry.size, 0o644);
    else {
      const { size } = await stat(entry.file);
      await stream(contentOf(entry), size, entry.mode ?? 0o755);
    }
  }
  archive.finalize();
}

export async function* tarOf(entries: Record<string, Entry | StreamEntry>): AsyncGenerator<Uint8Array> {
  const archive = pack();
  const adding = addEntries(archive, entries);
  adding.catch((error: Error) => archive.destroy(error));
  try {
    yield* archive as unknown as Readable;
  } catch (error) {
    // The packer reports only that a stream was destroyed, and not why.
    await adding;
    throw error;
  }
}

/** These files of a folder in the cache, each under its own name. */
export function filesOf(folder: string, names: string[]): Entries {
  return Object.fromEntries(names.map((name) => [name, { file: join(folder, name) }]));
}

export function moved(entries: Entries, folder: string): Entries {
  return Object.fromEntries(Object.entries(entries).map(([path, entry]) => [posix.join(folder, path), entry]));
}

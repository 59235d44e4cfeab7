import { createHash, type Hash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { type Pack, pack } from "tar-stream";
import { cached } from "../../lib/cache/cached.js";

/** A `file` lies in the cache, whose paths stand for their content. */
export type Entry =
  { file: string; mode?: number } | { text: string; mode?: number } | { link: string } | { folder: number };
export type Entries = Record<string, Entry>;

export interface Layer {
  file: string;
  digest: string;
  size: number;
  /** The digest before compression. */
  diffId: string;
}

const CHUNK_BYTES: number = 1024 * 1024;

async function addEntries(archive: Pack, entries: Entries): Promise<void> {
  const all = { ...entries };
  for (const path of Object.keys(entries)) {
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent))
      all[parent] ??= { folder: 0o755 };
  }
  for (const [name, entry] of Object.entries(all).sort(([a], [b]) => (a < b ? -1 : 1))) {
    // A fixed time makes equal content give equal digests.
    const header = { name, mtime: new Date(0) };
    if ("folder" in entry) archive.entry({ ...header, type: "directory", mode: entry.folder });
    else if ("link" in entry) archive.entry({ ...header, type: "symlink", mode: 0o777, linkname: entry.link });
    else if ("text" in entry) archive.entry({ ...header, mode: entry.mode ?? 0o644 }, entry.text);
    else {
      const sink = archive.entry({ ...header, mode: entry.mode ?? 0o755, size: (await stat(entry.file)).size });
      await pipeline(
        createReadStream(entry.file, { highWaterMark: CHUNK_BYTES }),
        sink as unknown as NodeJS.WritableStream,
      );
    }
  }
  archive.finalize();
}

export function tarOf(entries: Entries): Readable {
  const archive = pack();
  addEntries(archive, entries).catch((error: Error) => archive.destroy(error));
  return archive as unknown as Readable;
}

function hashing(hash: Hash): (chunks: AsyncIterable<Buffer>) => AsyncIterable<Buffer> {
  return async function* (chunks) {
    for await (const chunk of chunks) {
      hash.update(chunk);
      yield chunk;
    }
  };
}

/** A cached gzip layer. Level 1 is several times quicker than the default, for a tenth more bytes. */
export async function makeLayer(entries: Entries, gzipLevel: 0 | 1 = 1): Promise<Layer> {
  const entry = await cached("layer", [entries, gzipLevel], async (folder) => {
    const [plain, packed, file] = [createHash("sha256"), createHash("sha256"), join(folder, "layer.tar.gz")];
    const gzip = createGzip({ level: gzipLevel, chunkSize: CHUNK_BYTES });
    await pipeline(tarOf(entries), hashing(plain), gzip, hashing(packed), createWriteStream(file));
    const [digest, diffId] = [packed, plain].map((hash) => `sha256:${hash.digest("hex")}`);
    await writeFile(join(folder, "layer.json"), JSON.stringify({ digest, diffId, size: (await stat(file)).size }));
  });
  const facts = JSON.parse(await readFile(join(entry, "layer.json"), "utf8")) as Omit<Layer, "file">;
  return { ...facts, file: join(entry, "layer.tar.gz") };
}

/** Entries for files that all go in one folder, from their names to where they are now. */
export function filesIn(folder: string, files: Record<string, string>): Entries {
  return Object.fromEntries(Object.entries(files).map(([name, file]) => [posix.join(folder, name), { file }]));
}

export function named(folder: string, names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, join(folder, name)]));
}

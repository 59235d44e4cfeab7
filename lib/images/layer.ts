import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { cached } from "../cache.js";
import { hashing } from "../digest.js";
import { CHUNK_BYTES } from "../files.js";
import { type Entries, tarOf } from "./tar.js";

export interface Layer {
  /** This is absent for a layer that comes from another image. */
  file?: string;
  mediaType?: string;
  digest: string;
  size: number;
  /** The digest before compression. */
  diffId: string;
}

export type MadeLayer = Layer & { file: string };

export const WHITEOUT = ".wh.";
export const OPAQUE = ".wh..wh..opq";

/**
 * Regroups a stream into chunks of one size. At level 0, zlib ends its blocks where the writes end, so a layer's digest
 * would otherwise depend on the timing of the reads.
 */
async function* inEqualChunks(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held = Buffer.alloc(0);
  for await (const chunk of chunks) {
    held = Buffer.concat([held, chunk]);
    for (; held.length > CHUNK_BYTES; held = held.subarray(CHUNK_BYTES)) yield held.subarray(0, CHUNK_BYTES);
  }
  yield held;
}

/** Returns the layer that the cache has under `key`, or else a new one of these entries. */
export async function cachedLayer(key: unknown, entries: () => Promise<Entries>, level: 0 | 1 = 1): Promise<MadeLayer> {
  const entry = await cached("layer", [key, level], async (folder) => {
    const [plain, packed, file] = [createHash("sha256"), createHash("sha256"), join(folder, "layer.tar.gz")];
    const gzip = createGzip({ level, chunkSize: CHUNK_BYTES });
    const tar = hashing(plain, inEqualChunks(tarOf(await entries())));
    await pipeline(tar, gzip, (chunks) => hashing(packed, chunks), createWriteStream(file));
    const [digest, diffId] = [packed, plain].map((hash) => `sha256:${hash.digest("hex")}`);
    await writeFile(join(folder, "layer.json"), JSON.stringify({ digest, diffId, size: (await stat(file)).size }));
  });
  const facts = JSON.parse(await readFile(join(entry, "layer.json"), "utf8")) as Layer;
  return { ...facts, file: join(entry, "layer.tar.gz") };
}

/** Level 1 is several times faster than gzip's default, for a tenth more bytes. Level 0 is for compressed content. */
export function makeLayer(entries: Entries, level: 0 | 1 = 1): Promise<MadeLayer> {
  const key = Object.entries(entries)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([path, entry]) => [path, "file" in entry ? { file: entry.digest ?? entry.file, mode: entry.mode } : entry]);
  return cachedLayer(key, async () => entries, level);
}

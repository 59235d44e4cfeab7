import { stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { pipeline as connect, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract, type Header, type Pack, pack } from "tar-stream";
import { verified } from "../digest.js";
import { badInput, failed, hasProblem, type SlipwayError } from "../errors.js";
import { CHUNK_BYTES, peek, readChunks } from "../files.js";

export interface TarEntry {
  header: Header;
  /** The path has no leading ./ or /, and no trailing /. It is empty for the top folder. */
  path: string;
  content: AsyncIterable<Uint8Array>;
}

export function badArchive(cause: string): SlipwayError {
  return badInput({
    code: "BAD_IMAGE",
    message: `the image cannot be loaded: ${cause}`,
    next: "save the image again as an OCI archive, and check that it was copied whole",
  });
}

export function innerPath(name: string): string {
  const parts = name.split("/").filter((part) => part !== "" && part !== ".");
  if (parts.includes("..")) throw badArchive(`the path ${JSON.stringify(name)} leaves its folder`);
  return parts.join("/");
}

async function* unzipped(source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const { head, whole } = await peek(source, 4);
  const magic = head.toString("hex");
  if (magic === "28b52ffd") throw badArchive("zstd is not supported; use gzip");
  // The reader of the pipeline's end sees any error.
  yield* magic.startsWith("1f8b") ? connect(whole, createGunzip({ chunkSize: CHUNK_BYTES }), () => undefined) : whole;
}

/** Hands over each entry of a plain or gzip tar in turn. `visit` reads all of an entry's content or none of it. */
export async function readTar(
  source: AsyncIterable<Uint8Array>,
  visit: (entry: TarEntry) => Promise<void>,
): Promise<void> {
  const entries = extract();
  const input = Readable.from(unzipped(source), { highWaterMark: 1 });
  const feeding = pipeline(input, entries as unknown as NodeJS.WritableStream);
  // An error is thrown only after `visit` has ended, or the caller would clean up while `visit` is still writing.
  feeding.catch(() => undefined);
  for await (const entry of entries) {
    const content = entry as AsyncIterable<Uint8Array>;
    await visit({ header: entry.header, path: innerPath(entry.header.name), content });
    entry.resume();
  }
  await feeding;
}

/** A `file` without a digest must be in the cache, where a path identifies its content. */
export type FileEntry = { file: string; digest?: string; mode?: number };
export type Entry = FileEntry | { text: string; mode?: number } | { link: string } | { folder: number };
export type Entries = Record<string, Entry>;

export interface StreamEntry {
  size: number;
  open(): AsyncIterable<Uint8Array>;
}

export const bytesEntry = (bytes: Buffer): StreamEntry => ({ size: bytes.length, open: () => Readable.from([bytes]) });

/** A layer is cached under its files' digests, so a file that is edited meanwhile must not get into it. */
async function* contentOf({ file, digest }: FileEntry): AsyncGenerator<Uint8Array> {
  try {
    yield* digest ? verified(readChunks(file), digest) : readChunks(file);
  } catch (error) {
    if (!hasProblem(error, "DIGEST_MISMATCH")) throw error;
    throw failed({
      code: "FILE_CHANGED",
      file,
      message: "the file changed while it was being read",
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

/** Returns entries for these files of a folder in the cache, each under its own name. */
export function filesOf(folder: string, names: string[]): Entries {
  return Object.fromEntries(names.map((name) => [name, { file: join(folder, name) }]));
}

export function moved(entries: Entries, folder: string): Entries {
  return Object.fromEntries(Object.entries(entries).map(([path, entry]) => [posix.join(folder, path), entry]));
}

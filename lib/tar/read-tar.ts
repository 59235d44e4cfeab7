import { pipeline as connect, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract, type Header } from "tar-stream";
import { badInput, type SlipwayError } from "../errors/slipway-error.js";

import { CHUNK_BYTES } from "../files/chunks.js";

export interface TarEntry {
  header: Header;
  /** Without a leading ./ or /, or a trailing /. Empty for the top folder. */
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
  const chunks = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < 4) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  const magic = head.toString("hex", 0, 4);
  if (magic === "28b52ffd") throw badArchive("zstd is not supported; use gzip");
  // The reader of the pipeline's end sees any error.
  yield* magic.startsWith("1f8b") ? connect(whole, createGunzip({ chunkSize: CHUNK_BYTES }), () => undefined) : whole();
}

/** Hands over each entry of a plain or gzip tar in turn. `visit` reads all of an entry's content or none of it. */
export async function readTar(
  source: AsyncIterable<Uint8Array>,
  visit: (entry: TarEntry) => Promise<void>,
): Promise<void> {
  const entries = extract();
  const input = Readable.from(unzipped(source), { highWaterMark: 1 });
  const feeding = pipeline(input, entries as unknown as NodeJS.WritableStream);
  // A fault is thrown only once `visit` has ended, or the caller would clean up while that still writes.
  feeding.catch(() => undefined);
  for await (const entry of entries) {
    const content = entry as AsyncIterable<Uint8Array>;
    await visit({ header: entry.header, path: innerPath(entry.header.name), content });
    entry.resume();
  }
  await feeding;
}

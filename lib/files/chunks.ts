import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";

/** Large enough for a disk's full speed, and small enough that a queue of them costs little memory. */
export const CHUNK_BYTES: number = 256 * 1024;

export const readChunks = (file: string): Readable => createReadStream(file, { highWaterMark: CHUNK_BYTES });

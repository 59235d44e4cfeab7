import { open } from "node:fs/promises";
import { CHUNK_BYTES } from "../../lib/files/chunks.js";
import { unreadable } from "../arguments/local-files.js";

export async function openArchive(file: string): Promise<{ content: AsyncIterable<Uint8Array>; sizeBytes: number }> {
  try {
    const archive = await open(file);
    const stats = await archive.stat();
    if (stats.isDirectory()) throw Object.assign(new Error(), { code: "EISDIR" });
    return { content: archive.createReadStream({ highWaterMark: CHUNK_BYTES }), sizeBytes: stats.size };
  } catch (error) {
    throw unreadable(file, error);
  }
}

import { type FileHandle, open } from "node:fs/promises";
import { required } from "../../lib/contracts/format-version.js";
import type { Image, LoadImageRequest } from "../../lib/contracts/types.js";
import { unreadable } from "../arguments/local-files.js";
import { formatBytes } from "../output/text.js";
import type { Session } from "../session/session.js";

const CHUNK_BYTES: number = 1024 * 1024;

export async function openArchive(file: string): Promise<FileHandle> {
  try {
    const archive = await open(file);
    if ((await archive.stat()).isDirectory()) throw Object.assign(new Error(), { code: "EISDIR" });
    return archive;
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** An empty `name` takes the one in the archive. */
export async function uploadImage({ api, output }: Session, archive: FileHandle, name: string): Promise<Image> {
  const { size } = await archive.stat();
  async function* pieces(): AsyncIterable<LoadImageRequest> {
    yield { name, chunk: new Uint8Array() };
    let sent = 0;
    for await (const chunk of archive.createReadStream({ highWaterMark: CHUNK_BYTES }) as AsyncIterable<Buffer>) {
      yield { name: "", chunk };
      sent += chunk.length;
      if (output.canRedraw) output.redraw([`Loading ${formatBytes(sent)}${size ? ` of ${formatBytes(size)}` : ""}`]);
    }
    if (output.canRedraw) output.redraw(["Checking the image"]);
  }
  try {
    return required((await api.images.loadImage(pieces())).image, "the image");
  } finally {
    output.redraw([]);
  }
}

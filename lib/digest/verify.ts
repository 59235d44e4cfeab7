import { createHash } from "node:crypto";
import { failed } from "../errors/slipway-error.js";
import { readChunks } from "../files/chunks.js";

export const DIGEST: RegExp = /^sha256:[0-9a-f]{64}$/;

export const hexOf = (digest: string): string => digest.replace("sha256:", "");

export async function digestOfFile(file: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of readChunks(file)) hash.update(chunk);
  return `sha256:${hash.digest("hex")}`;
}

/** Holds the last chunk back until the digest is known, so that no reader takes altered content for whole. */
export async function* verified(content: AsyncIterable<Uint8Array>, digest: string): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  let held: Uint8Array | undefined;
  for await (const chunk of content) {
    hash.update(chunk);
    if (held) yield held;
    held = chunk;
  }
  const actual = `sha256:${hash.digest("hex")}`;
  if (actual !== digest) {
    const message = `the blob ${digest} was altered: its digest is ${actual}`;
    throw failed({ code: "DIGEST_MISMATCH", message, next: "get the image again from where it was made" });
  }
  if (held) yield held;
}

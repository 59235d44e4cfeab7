import { createHash, type Hash, randomUUID } from "node:crypto";
import { failed } from "./errors.js";
import { readChunks } from "./files.js";

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

function sortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Equal values have equal digests, whatever the order of their keys. */
export function digestOf(value: unknown): string {
  // A replacer is called for each byte of a Buffer, which takes seconds for a large file, so byte arrays bypass it.
  const [marker, lists]: [string, string[]] = [randomUUID(), []];
  const text = JSON.stringify(value, (key, inner: unknown) => {
    const isBytes = Array.isArray(inner) && inner.length > 0 && inner.every((each) => typeof each === "number");
    return isBytes && lists.push(JSON.stringify(inner)) ? marker : sortedKeys(key, inner);
  });
  return sha256(lists.length > 0 ? text.replaceAll(`"${marker}"`, () => lists.shift() ?? "") : text);
}

export const DIGEST: RegExp = /^sha256:[0-9a-f]{64}$/;

export const hexOf = (digest: string): string => digest.replace("sha256:", "");

/** Passes chunks on, and adds each to the hash. */
export async function* hashing(
  hash: Hash,
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    hash.update(chunk);
    yield chunk;
  }
}

export async function digestOfFile(file: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of readChunks(file)) hash.update(chunk);
  return `sha256:${hash.digest("hex")}`;
}

/** Holds the last chunk back until the digest is checked, so that no reader receives all of an altered blob. */
export async function* verified(content: AsyncIterable<Uint8Array>, digest: string): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  let held: Uint8Array | undefined;
  for await (const chunk of hashing(hash, content)) {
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

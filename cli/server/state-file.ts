import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { badInput, messageOf, type SlipwayError } from "../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../lib/format-version.js";

/** A key file by its name, the access file, or a stored message in base64. */
export type StateEntry = { keys: string; content: string } | { access: string } | { subject: string; data: string };

// The file holds these magic bytes, the version, a salt, a nonce, gzipped JSON lines under AES-256-GCM, and the tag.
const MAGIC: Buffer = Buffer.from("slipway-state\n");
const [SALT_BYTES, NONCE_BYTES, TAG_BYTES] = [16, 12, 16];
const HEADER_BYTES: number = MAGIC.length + 1 + SALT_BYTES + NONCE_BYTES;

function secretsOf(header: Buffer, passphrase: string): [key: Buffer, nonce: Buffer] {
  const salt = header.subarray(MAGIC.length + 1, -NONCE_BYTES);
  return [scryptSync(passphrase, salt, 32, { N: 2 ** 17, maxmem: 2 ** 28 }), header.subarray(-NONCE_BYTES)];
}

export async function* encodeState(entries: AsyncIterable<StateEntry>, passphrase: string): AsyncGenerator<Buffer> {
  const header = Buffer.concat([MAGIC, Buffer.of(FORMAT_VERSION), randomBytes(SALT_BYTES + NONCE_BYTES)]);
  const cipher = createCipheriv("aes-256-gcm", ...secretsOf(header, passphrase));
  const lines = Readable.from(entries).map((entry: StateEntry) => `${JSON.stringify(entry)}\n`);
  // A failure reaches the reader through the cipher.
  pipeline(lines, createGzip(), cipher).catch(() => undefined);
  yield header;
  yield* cipher;
  yield cipher.getAuthTag();
}

/** The file is authenticated only once it has been read to its end, so read it fully before acting on any entry. */
export async function* decodeState(file: string, passphrase: string): AsyncGenerator<StateEntry> {
  const unusable = (message: string): SlipwayError =>
    badInput({ code: "BAD_STATE_FILE", file, message, next: "check the file and the passphrase" });
  const handle = await open(file).catch((error: unknown) => Promise.reject(unusable(messageOf(error))));
  const { size } = await handle.stat();
  const [header, tag] = [Buffer.alloc(HEADER_BYTES), Buffer.alloc(TAG_BYTES)];
  await Promise.all([
    handle.read(header, 0, HEADER_BYTES, 0),
    handle.read(tag, 0, TAG_BYTES, Math.max(0, size - TAG_BYTES)),
  ]).finally(() => handle.close());
  if (size <= HEADER_BYTES + TAG_BYTES || !header.subarray(0, MAGIC.length).equals(MAGIC))
    throw unusable("this file was not written by `slipway state save`");
  readable(file, { version: header[MAGIC.length] ?? 0 });

  const decipher = createDecipheriv("aes-256-gcm", ...secretsOf(header, passphrase), {
    authTagLength: TAG_BYTES,
  }).setAuthTag(tag);
  const input = new PassThrough();
  const reading = pipeline(
    createReadStream(file, { start: HEADER_BYTES, end: size - TAG_BYTES - 1 }),
    decipher,
    createGunzip(),
    input,
  );
  reading.catch(() => undefined);
  try {
    for await (const line of createInterface({ input })) yield JSON.parse(line);
    await reading;
  } catch {
    throw unusable("the passphrase is wrong, or the file is damaged");
  }
}

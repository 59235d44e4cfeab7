import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { failed, messageOf } from "../errors.js";
import { isPresent, readOrCreate, stampOf, writePrivateJson } from "../files.js";
import { FORMAT_VERSION, readable } from "../format-version.js";

export const KEY_ID_BYTES = 8;
/**
 * This stands in place of a pool's name for the key that lets a service change the image store. No agent has that key.
 */
export const STORE_KEY = "_store";

const RESTORE_KEY =
  "put it back from a backup or another service of the pool, or run `slipway state restore` in a new SLIPWAY_HOME; `slipway state salvage` goes on without it";

export interface StoredKey {
  id: string;
  secret: string;
}

/** The first key encrypts, and all of them decrypt. A key that is marked `next` has not encrypted anything yet. */
export type StoredKeys = [StoredKey, ...(StoredKey & { next?: boolean })[]];

export const keyFileOf = (folder: string, pool: string): string => join(folder, `${pool}.json`);

export const newKey = (): StoredKey => ({
  id: randomBytes(KEY_ID_BYTES).toString("hex"),
  secret: randomBytes(32).toString("base64"),
});

export function keyNamesIn(folder: string): string[] {
  return (isPresent(folder) ? readdirSync(folder) : [])
    .flatMap((name) => /^([\w-]+)\.json$/.exec(name)?.[1] ?? [])
    .sort();
}

export const writeKeys = (file: string, keys: StoredKeys): void =>
  writePrivateJson(file, { version: FORMAT_VERSION, keys });

const isKey = (key: Partial<StoredKey> | null): boolean =>
  /^[0-9a-f]{16}$/.test(String(key?.id)) && /^[A-Za-z0-9+/]{43}=$/.test(String(key?.secret));

/** With `mayCreate`, a missing file is created with a new key. */
export function readKeys(file: string, { mayCreate = false } = {}): StoredKeys {
  if (!mayCreate && !isPresent(file)) {
    const message = "this key file is missing, and no other key can open the secrets that it sealed";
    throw failed({ code: "POOL_KEY_MISSING", file, message, next: RESTORE_KEY });
  }
  let stored: { version: number; keys?: StoredKeys } | undefined;
  try {
    stored = JSON.parse(readOrCreate(file, () => JSON.stringify({ version: FORMAT_VERSION, keys: [newKey()] })));
  } catch (error) {
    // The parser's own message would quote the key.
    if (!(error instanceof SyntaxError)) {
      const message = `this key can be neither read nor made: ${messageOf(error)}`;
      throw failed({
        code: "POOL_KEY_UNAVAILABLE",
        file,
        message,
        next: "check the pool's name, and give the service that file",
      });
    }
  }
  const keys = stored?.version ? readable(file, stored).keys : undefined;
  if (Array.isArray(keys) && keys.length > 0 && keys.every(isKey)) return keys;
  throw failed({ code: "DAMAGED_POOL_KEY", file, message: "this key file is damaged", next: RESTORE_KEY });
}

interface Key {
  id: Buffer;
  cipher: Buffer;
  mac: Buffer;
}

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const HEADER_BYTES: number = 1 + KEY_ID_BYTES + NONCE_BYTES;

function deriveKey({ id, secret }: StoredKey): Key {
  const derive = (use: string): Buffer => Buffer.from(hkdfSync("sha256", Buffer.from(secret, "base64"), "", use, 32));
  return { id: Buffer.from(id, "hex"), cipher: derive("slipway cipher"), mac: derive("slipway mac") };
}

/**
 * Holds the pools' keys, which are kept in files and never in NATS. Sealed data consists of the version, the key's id,
 * a nonce, the AES-256-GCM ciphertext and its tag.
 */
export class Keyring {
  private readonly loaded = new Map<string, { stamp: string; keys: [Key, ...Key[]] }>();

  private readonly poolsWithSecrets = new Set<string>();

  constructor(private readonly folder: string) {}

  /** These pools have stored secrets, so a key file that is missing is never replaced by a new key. */
  expectKeysOf(pools: string[]): void {
    for (const pool of pools) this.poolsWithSecrets.add(pool);
  }

  seal(pool: string, plain: Uint8Array): Buffer {
    const [key] = this.keysOf(pool);
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", key.cipher, nonce);
    const body = [cipher.update(plain), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat([Buffer.of(FORMAT_VERSION), key.id, nonce, ...body]);
  }

  open(pool: string, sealed: Uint8Array): Buffer {
    readable("an encrypted value", { version: sealed[0] ?? 0 });
    this.poolsWithSecrets.add(pool);
    const key = this.keysOf(pool).find(({ id }) => id.equals(sealed.subarray(1, 1 + KEY_ID_BYTES)));
    if (!key) {
      throw failed({
        code: "WRONG_POOL_KEY",
        message: `a secret of the pool "${pool}" was encrypted under a key that ${keyFileOf(this.folder, pool)} does not hold`,
        next: "give every service of the pool the same copy of that file; after a rotation, then repeat its step retire",
      });
    }
    const decipher = createDecipheriv("aes-256-gcm", key.cipher, sealed.subarray(1 + KEY_ID_BYTES, HEADER_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(HEADER_BYTES, -TAG_BYTES)), decipher.final()]);
  }

  isSealedWithCurrentKey(pool: string, sealed: Uint8Array): boolean {
    return this.keysOf(pool)[0].id.equals(sealed.subarray(1, 1 + KEY_ID_BYTES));
  }

  /** Returns an HMAC, which reveals nothing about guessable content to anyone without the key. */
  sign(pool: string, purpose: string, content: string | Uint8Array): string {
    return signature(this.keysOf(pool)[0], purpose, content);
  }

  /** Returns the HMAC under each key, since another service may be a step ahead or behind in a key rotation. */
  signatures(pool: string, purpose: string, content: string): string[] {
    return this.keysOf(pool).map((key) => signature(key, purpose, content));
  }

  /** Reads the file again whenever it has changed, so that a key rotation needs no restart. */
  private keysOf(pool: string): [Key, ...Key[]] {
    const path = keyFileOf(this.folder, pool);
    const [known, stamp] = [this.loaded.get(pool), stampOf(path)];
    // If the file has disappeared, a running service keeps its keys instead of creating new ones.
    if (known && (known.stamp === stamp || !stamp)) return known.keys;
    const [first, ...others] = readKeys(path, { mayCreate: !this.poolsWithSecrets.has(pool) });
    const keys: [Key, ...Key[]] = [deriveKey(first), ...others.map(deriveKey)];
    this.loaded.set(pool, { stamp, keys });
    return keys;
  }
}

const signature = ({ mac }: Key, purpose: string, content: string | Uint8Array): string =>
  createHmac("sha256", mac).update(`${purpose}\0`).update(content).digest("hex");

const LENGTH_BYTES = 4;

/** Encrypts a stream piece by piece, each with its length before it. */
export async function* sealFrames(
  keyring: Keyring,
  pool: string,
  pieces: AsyncIterable<Uint8Array>,
): AsyncGenerator<Buffer> {
  for await (const piece of pieces) {
    const sealed = keyring.seal(pool, piece);
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(sealed.length);
    yield Buffer.concat([length, sealed]);
  }
}

/** Decrypts what `sealFrames` wrote. The reader must check that no pieces are missing at the end. */
export async function* openFrames(
  keyring: Keyring,
  pool: string,
  frames: AsyncIterable<Uint8Array>,
): AsyncGenerator<Buffer> {
  let unread = Buffer.alloc(0);
  for await (const chunk of frames) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + unread.readUInt32BE();
      if (unread.length < end) break;
      yield keyring.open(pool, unread.subarray(LENGTH_BYTES, end));
      unread = unread.subarray(end);
    }
  }
}

import type { Codec } from "../contracts/codec.js";
import { failed, type SlipwayError } from "../errors.js";
import type { Keyring } from "../secrets/keyring.js";
import { type Bucket, type Bus, bucketId, bucketKeys, unlessConflict } from "./bus.js";

// NATS limits a payload to 1 MiB.
const CHUNK_BYTES: number = 512 * 1024;
const CACHED_VALUES = 128;

export const SECRET_MISSING = "SECRET_MISSING";

/** Returns the reference that a key of the bucket belongs to, or undefined if the key holds no part of a value. */
export const referenceOfKey = (key: string): string | undefined => /^([\w-]+\.[0-9a-f]{32}\.\d+)\.\d+$/.exec(key)?.[1];

/** Returns the digests of the references in these bytes, whatever their format. A digest identifies its reference. */
export function digestsIn(data: Uint8Array | string): string[] {
  const text = typeof data === "string" ? data : Buffer.from(data).toString("latin1");
  return text.match(/(?<=\.)[0-9a-f]{32}(?=\.\d)/g) ?? [];
}

const missing = (reference: string): SlipwayError =>
  failed({
    code: SECRET_MISSING,
    message: `the stored secret ${reference} is gone`,
    next: "run the command again; if it is still gone, `slipway forget` the cluster and run `slipway apply -f FILE`",
  });

/**
 * Turns values of any size into references, `<pool>.<keyed digest>.<chunks>`, and back.
 * Equal values get equal references, so plans that hold them have stable digests.
 */
export class Vault {
  private readonly recent = new Map<string, Promise<Uint8Array>>();

  constructor(
    private readonly bucket: Bucket,
    private readonly keyring: Keyring,
  ) {}

  /** Limits reads to one pool. A step's inputs may come from an agent, and must not lead to another pool's secrets. */
  within(pool: string): Vault {
    const get: Vault["get"] = (codec, reference) =>
      reference.startsWith(`${pool}.`) ? this.get(codec, reference) : Promise.reject(missing(reference));
    return Object.assign(Object.create(this), { get });
  }

  /** This always writes: a sweep may have erased the value, and a running sweep keeps only what is written again. */
  async put<T>(pool: string, codec: Codec<T>, value: T): Promise<string> {
    const plain = codec.encode(value);
    const chunkCount = Math.max(1, Math.ceil(plain.length / CHUNK_BYTES));
    const reference = `${pool}.${this.keyring.sign(pool, "reference", plain).slice(0, 32)}.${chunkCount}`;
    for (let index = 0; index < chunkCount; index++) {
      const chunk = plain.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
      await this.bucket.put(`${reference}.${index}`, this.keyring.seal(pool, chunk));
    }
    await this.cached(reference, async () => plain);
    return reference;
  }

  async get<T>(codec: Codec<T>, reference: string): Promise<T> {
    return codec.decode(await this.cached(reference, () => this.fetch(reference)));
  }

  /** Returns the value's bytes as they are stored now, bypassing the cache. */
  async fetch(reference: string): Promise<Uint8Array> {
    const [pool = "", , chunkCount] = reference.split(".");
    const chunks: Buffer[] = [];
    do {
      const entry = await this.bucket.get(`${reference}.${chunks.length}`);
      if (entry?.operation !== "PUT") throw missing(reference);
      chunks.push(this.keyring.open(pool, entry.value));
    } while (chunks.length < Number(chunkCount));
    return Buffer.concat(chunks);
  }

  private cached(reference: string, produce: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const value = this.recent.get(reference) ?? produce();
    this.recent.delete(reference);
    this.recent.set(reference, value);
    value.catch(() => this.recent.delete(reference));
    const [oldest] = this.recent.keys();
    if (oldest && this.recent.size > CACHED_VALUES) this.recent.delete(oldest);
    return value;
  }
}

export const SECRETS_STREAM: string = `KV_${bucketId("secrets")}`;
/** While this key exists, NATS's files may still hold values that were erased. */
const FILLER_KEY = "filler";
/** Together the fillers exceed the 4 MiB of a bucket's file, and each is below NATS's limit for a message. */
const [FILLERS, FILLER_BYTES] = [5, 860 * 1024];
export const COMPACTION_BYTES: number = FILLERS * FILLER_BYTES;

/** Removes the revisions of a key up to this one. A later write stays. */
async function purge({ manager }: Bus, key: string, revision: number): Promise<void> {
  await manager.streams.purge(SECRETS_STREAM, { filter: `$KV.${bucketId("secrets")}.${key}`, seq: revision + 1 });
}

/** Erases these keys unless they were written after `revision`. Their bytes leave the disk with `compactSecrets`. */
export async function eraseSecrets(bus: Bus, keys: string[], revision: number): Promise<void> {
  if (keys.length > 0) await bus.buckets.secrets.put(FILLER_KEY, new Uint8Array());
  for (const key of keys) await purge(bus, key, revision);
}

export const isCompactionDue = async ({ buckets }: Bus): Promise<boolean> =>
  (await buckets.secrets.get(FILLER_KEY)) !== null;

/**
 * NATS only marks a message as deleted, and removes a file once all of its messages are. It has no call that rewrites
 * a file, and its secure delete cannot reach a key's earlier revisions. So this fills the current file, which makes
 * NATS begin another, and writes every value again, which empties all earlier files.
 */
export async function compactSecrets(bus: Bus): Promise<void> {
  const { secrets } = bus.buckets;
  let filled = 0;
  for (let count = 0; count < FILLERS; count++) filled = await secrets.put(FILLER_KEY, Buffer.alloc(FILLER_BYTES));
  for (const key of (await bucketKeys(bus, "secrets", ">")).filter(referenceOfKey)) {
    const entry = await secrets.get(key);
    if (entry?.operation !== "PUT" || entry.revision > filled) continue;
    // After a conflict, someone else has written the value again, or erased it.
    await unlessConflict(secrets.put(key, entry.value, { previousSeq: entry.revision }));
  }
  await purge(bus, FILLER_KEY, filled);
}

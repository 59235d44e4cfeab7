import { createCipheriv, createDecipheriv, randomBytes, randomUUID, scryptSync } from "node:crypto";
import { createReadStream, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { AUDIT_STREAM, type BucketName, type Bus, bucketId, bucketKeys, JOURNAL_STREAM } from "../../lib/bus/bus.js";
import { isPresent } from "../../lib/bus/presence.js";
import { readStream } from "../../lib/bus/read-stream.js";
import { openRecords } from "../../lib/bus/records.js";
import {
  isRestoreUnfinished,
  markRestoreBegun,
  markRestoreFinished,
  requireWholeState,
} from "../../lib/bus/restore-marker.js";
import { secretsInUse } from "../../lib/bus/secrets-in-use.js";
import { referenceOfKey } from "../../lib/bus/vault.js";
import type { Settings } from "../../lib/config/settings.js";
import { digestOf } from "../../lib/digest.js";
import { badInput, messageOf, refused, type SlipwayError, transient } from "../../lib/errors.js";
import { isPresent as isOnDisk, writePrivate } from "../../lib/files.js";
import { FORMAT_VERSION, readable } from "../../lib/format-version.js";
import { Keyring, keyFileOf, keyNamesIn, readKeys, type StoredKeys, writeKeys } from "../../lib/secrets/keyring.js";

const streamOf = (bucket: BucketName): string => `KV_${bucketId(bucket)}`;
const LEFT_OUT = /^(staged-backup|kept-reference|sweep|check|watch)\./;
/** Each registry service records its address when it starts. Those of the old installation may be gone, or another's. */
const HOLDER_ADDRESSES: string = `$KV.${bucketId("records")}.image-holder.`;
export const STATE_CHANGED = "STATE_CHANGED";
async function* entriesOf(
  bus: Bus,
  bucket: BucketName,
  isSaved: (key: string, value: Uint8Array) => boolean,
): AsyncGenerator<StateEntry> {
  for (const key of await bucketKeys(bus, bucket, ">")) {
    const entry = await bus.buckets[bucket].get(key);
    if (entry?.operation !== "PUT" || !isSaved(key, entry.value)) continue;
    yield { subject: `$KV.${bucketId(bucket)}.${key}`, data: Buffer.from(entry.value).toString("base64") };
  }
}

/** Returns a value that changes when a cluster's record does, and when an operation starts or ends. */
async function clusterRevisions(bus: Bus): Promise<string> {
  const entries = await Promise.all(
    (await bucketKeys(bus, "records", "cluster.*")).sort().map((key) => bus.buckets.records.get(key)),
  );
  return [
    ...entries.map((entry) => entry?.revision),
    ...(await bucketKeys(bus, "records", "unfinished.*")).sort(),
  ].join();
}

/**
 * Reads the whole state while services may be running. Throws STATE_CHANGED if a change meanwhile made it inconsistent.
 */
export async function* stateOf(bus: Bus, { keysFolder, accessFile }: Settings): AsyncGenerator<StateEntry> {
  await requireWholeState(bus);
  const names = keyNamesIn(keysFolder);
  const readKeyFiles = (): StateEntry[] =>
    names.map((keys) => ({ keys, content: readFileSync(keyFileOf(keysFolder, keys), "utf8") }));
  const [revisions, keyFiles, keyring] = [await clusterRevisions(bus), readKeyFiles(), new Keyring(keysFolder)];
  yield* entriesOf(bus, "records", (key) => !LEFT_OUT.test(key));
  for (const [stream, subjects] of [
    [AUDIT_STREAM, "slipway.audit.>"],
    [JOURNAL_STREAM, "slipway.journal.>"],
  ] as const) {
    for await (const { subject, data } of readStream(bus, stream, subjects))
      yield { subject, data: Buffer.from(data).toString("base64") };
  }
  // Secrets that nothing refers to are left out, even if no sweep has removed them yet.
  const inUse = await secretsInUse(bus, keyring, LEFT_OUT);
  yield* entriesOf(bus, "secrets", (key, sealed) => {
    const reference = referenceOfKey(key);
    if (!reference) return false;
    const [pool = ""] = key.split(".");
    const message = `${keysFolder} lacks the key of the pool "${pool}"`;
    if (!names.includes(pool))
      throw refused({ code: "POOL_KEY_UNAVAILABLE", message, next: "use the settings of an orchestrator" });
    keyring.open(pool, sealed);
    return inUse.has(reference);
  });
  if (revisions !== (await clusterRevisions(bus)) || digestOf(keyFiles) !== digestOf(readKeyFiles()))
    throw transient({
      code: STATE_CHANGED,
      message: "clusters or keys kept changing while the state was read",
      next: "try again",
    });
  yield* keyFiles;
  if (isOnDisk(accessFile)) yield { access: readFileSync(accessFile, "utf8") };
}

/** The remains of an interrupted restore are purged. Any other data belongs to someone, and is never overwritten. */
async function requireEmpty(bus: Bus): Promise<void> {
  const { streams } = bus.manager;
  if (await isRestoreUnfinished(bus)) {
    for (const stream of [JOURNAL_STREAM, AUDIT_STREAM, streamOf("secrets")]) await streams.purge(stream);
    return;
  }
  const used = await Promise.all(
    [JOURNAL_STREAM, streamOf("secrets")].map(async (name) => (await streams.info(name)).state.messages),
  );
  if (used.every((count) => count === 0)) return;
  throw refused({
    code: "NATS_NOT_EMPTY",
    message: "this NATS already holds Slipway's clusters or operations",
    next: "restore into an empty one, or a new SLIPWAY_HOME",
  });
}

/** A running service would act on a half-restored state. */
async function requireNoServices(bus: Bus, pools: string[]): Promise<void> {
  const services = ["kube", "registry"] as const;
  const answers = await Promise.all(pools.flatMap((pool) => services.map((service) => isPresent(bus, service, pool))));
  if (!answers.includes(true)) return;
  const next = "stop every service but nats-server, and run this again";
  throw refused({ code: "SERVICES_RUNNING", message: "Slipway's services are running on this NATS", next });
}

/** Keys that the folder already has are kept and stay current, since agents may have copies of them. */
function restoreKeys(file: string, content: string): void {
  const stored: { version: number; keys: StoredKeys } = JSON.parse(content);
  const saved = readable("a saved key file", stored).keys;
  const [current, ...others] = isOnDisk(file) ? readKeys(file) : saved;
  const missing = saved.filter(({ id }) => ![current, ...others].some((key) => key.id === id));
  if (missing.length > 0 || !isOnDisk(file)) writeKeys(file, [current, ...others, ...missing]);
}

/** `read` is called twice, since nothing is written until all of it has been read. */
export async function restoreState(
  bus: Bus,
  { keysFolder, accessFile, pools }: Settings,
  read: () => AsyncIterable<StateEntry>,
): Promise<{ entries: number; keptAccessFile: boolean }> {
  const hadAccessFile = isOnDisk(accessFile);
  let [count, keptAccessFile] = [0, false];
  for await (const _ of read()) count++;
  await requireNoServices(bus, pools);
  await requireEmpty(bus);
  // The store has no operations, so these are only a few events about API calls and refusals.
  const audited = new Set<string>();
  for await (const { data } of readStream(bus, AUDIT_STREAM, "slipway.audit.>"))
    audited.add(Buffer.from(data).toString("base64"));
  await markRestoreBegun(bus);
  for await (const entry of read()) {
    if ("subject" in entry && (audited.has(entry.data) || entry.subject.startsWith(HOLDER_ADDRESSES))) continue;
    if ("subject" in entry) await bus.jetStream.publish(entry.subject, Buffer.from(entry.data, "base64"));
    else if ("keys" in entry) restoreKeys(keyFileOf(keysFolder, entry.keys), entry.content);
    // An existing access file is kept, since it may have revoked someone's access after the state was saved.
    else if (hadAccessFile) keptAccessFile = readFileSync(accessFile, "utf8") !== entry.access;
    else writePrivate(accessFile, entry.access);
  }
  // Hosts compare lease epochs within one installation, and epochs restart in a new NATS, so the installation gets a
  // new id.
  await openRecords(bus).installation.update(
    "this",
    async (saved) => saved && { id: randomUUID(), earlier: [...saved.earlier, saved.id] },
  );
  await markRestoreFinished(bus);
  return { entries: count, keptAccessFile };
}

/** A key file by its name, the access file, or a stored message in base64. */
type StateEntry = { keys: string; content: string } | { access: string } | { subject: string; data: string };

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
  const encrypted = createReadStream(file, { start: HEADER_BYTES, end: size - TAG_BYTES - 1 });
  const reading = pipeline(encrypted, decipher, createGunzip(), input);
  reading.catch(() => undefined);
  try {
    for await (const line of createInterface({ input })) yield JSON.parse(line);
    await reading;
  } catch {
    throw unusable("the passphrase is wrong, or the file is damaged");
  }
}

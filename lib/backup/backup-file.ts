import { createHash } from "node:crypto";
import { posix } from "node:path";
import { pipeline, promises, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { createGunzip, createGzip } from "node:zlib";
import { extract, pack } from "tar-stream";
import { backupManifestCodec } from "../contracts/codecs.js";
import type { BackupManifest } from "../contracts/types.js";
import { hashing, sha256 } from "../digest.js";
import { badInput, codeOf, messageOf, SlipwayError } from "../errors.js";
import { readable } from "../format-version.js";
import { pathsIn } from "./master-files.js";

const MANIFEST = "backup.json";
const SNAPSHOT = "etcd-snapshot.db";
const CHECKSUMS = "SHA256SUMS";
// A tar entry needs its size first, so the registry's contents come in numbered parts.
const REGISTRY_PART = /^registry\.tar\.\d{6}$/;
const PART_BYTES: number = 16 * 1024 * 1024;
const TEXT_LIMIT_BYTES: number = 64 * 1024 * 1024;

export interface CheckedBackup {
  /** Equal files have equal ids. */
  id: string;
  manifest: BackupManifest;
  snapshotSha256: string;
  snapshotBytes: number;
  registryBytes: number;
}

type Bytes = AsyncIterable<Uint8Array>;

const checksumLine = (name: string, checksum: string): string => `${checksum}  ${name}\n`;

/** All parts but the last have the same size, which some S3 servers demand of a multipart upload. */
export async function* inParts(source: Bytes): AsyncGenerator<Buffer> {
  let [chunks, size]: [Uint8Array[], number] = [[], 0];
  for await (const chunk of source) {
    chunks.push(chunk);
    size += chunk.length;
    if (size < PART_BYTES) continue;
    let rest = Buffer.concat(chunks);
    chunks = [];
    for (; rest.length >= PART_BYTES; rest = rest.subarray(PART_BYTES)) yield rest.subarray(0, PART_BYTES);
    [chunks, size] = [[Buffer.from(rest)], rest.length];
  }
  if (size > 0) yield Buffer.concat(chunks);
}

/** A backup is a gzipped tar archive, so that the snapshot can be extracted without Slipway. */
export function writeBackup(manifest: BackupManifest, size: number, snapshot: Bytes, registry?: Bytes): Readable {
  const archive = pack();
  const packed = createGzip({ level: 1 });
  let checksums = "";
  const add = async (name: string, bytes: number, content: Bytes): Promise<void> => {
    const hash = createHash("sha256");
    const entry = archive.entry({ name, size: bytes, mode: 0o600, mtime: new Date(manifest.createdAt) });
    // The error is passed on here, because the packer reports only that a stream was destroyed, and not why.
    const source = Readable.from(hashing(hash, content)).once("error", (error) => packed.destroy(error));
    await promises.pipeline(source, entry as unknown as NodeJS.WritableStream);
    checksums += checksumLine(name, hash.digest("hex"));
  };
  const addWhole = (name: string, content: Buffer): Promise<void> =>
    add(name, content.length, Readable.from([content]));
  const fill = async (): Promise<void> => {
    await addWhole(MANIFEST, Buffer.from(`${JSON.stringify(manifest, undefined, 2)}\n`));
    await add(SNAPSHOT, size, snapshot);
    let count = 0;
    for await (const part of registry ? inParts(registry) : [])
      await addWhole(`registry.tar.${String(++count).padStart(6, "0")}`, part);
    await addWhole(CHECKSUMS, Buffer.from(checksums));
    archive.finalize();
  };
  fill().catch((error: Error) => packed.destroy(error));
  // The reader of the pipeline's end sees any error.
  return pipeline(archive as unknown as NodeJS.ReadableStream, packed, () => undefined);
}

export function damagedBackup(cause: string): SlipwayError {
  const next = "check that the file was copied whole, or use another backup";
  return badInput({ code: "DAMAGED_BACKUP", message: `the file is damaged, or not a backup: ${cause}`, next });
}

function parseManifest(json: string): BackupManifest {
  let manifest: BackupManifest;
  try {
    manifest = backupManifestCodec.create(JSON.parse(json));
  } catch {
    // The parser's own message could quote a key.
    throw damagedBackup(`${MANIFEST} cannot be read`);
  }
  const { state, controlPlane } = readable("the backup", manifest);
  const isPlain = (path: string): boolean => path.startsWith("/") && posix.normalize(path) === path;
  const folders = controlPlane?.masterFiles.flatMap((master) => master.folders) ?? [];
  if (!state || !controlPlane || ![...pathsIn(controlPlane), ...folders].every(isPlain))
    throw damagedBackup(`${MANIFEST} is incomplete`);
  // In mid-upgrade, only the image whose version kubeadm's settings already name can restore those settings.
  const { upgrade } = state;
  const hasMoved =
    upgrade && upgrade.kubernetesVersion === /^kubernetesVersion: (\S+)/m.exec(controlPlane.clusterConfiguration)?.[1];
  const image = hasMoved && { image: upgrade.image, imageDigest: upgrade.imageDigest };
  return backupManifestCodec.create({ ...manifest, state: { ...state, ...image, upgrade: undefined } });
}

/**
 * Reads a whole backup, and throws unless all of it is intact. Trust the data given to `keep` only after it returns.
 */
export async function readBackup(
  file: AsyncIterable<Uint8Array>,
  keep: (data: Bytes, what: "snapshot" | "registry") => Promise<void>,
): Promise<CheckedBackup> {
  const entries = extract();
  const texts = new Map<string, string>();
  const hash = createHash("sha256");
  let [snapshotBytes, registryBytes, partChecksums] = [0, 0, ""];
  let unpackingError: unknown;
  const unpacked = new Promise<void>((resolve) => {
    pipeline(Readable.from(file), createGunzip(), entries as unknown as NodeJS.WritableStream, (error) => {
      unpackingError = error;
      resolve();
    });
  });
  try {
    const reader = entries[Symbol.asyncIterator]();
    let next = await reader.next();
    async function* registryParts(): AsyncGenerator<Uint8Array> {
      for (; !next.done && REGISTRY_PART.test(next.value.header.name); next = await reader.next()) {
        const { name, size = 0 } = next.value.header;
        const partHash = createHash("sha256");
        yield* hashing(partHash, next.value as Bytes);
        registryBytes += size;
        partChecksums += checksumLine(name, partHash.digest("hex"));
      }
    }
    while (!next.done) {
      const { name, size = 0 } = next.value.header;
      const content = next.value as Bytes;
      if (REGISTRY_PART.test(name) && !partChecksums) {
        await keep(registryParts(), "registry");
        continue;
      }
      if (name === SNAPSHOT) {
        snapshotBytes = size;
        await keep(hashing(hash, content), "snapshot");
      } else if ([MANIFEST, CHECKSUMS].includes(name) && size <= TEXT_LIMIT_BYTES) texts.set(name, await text(content));
      else next.value.resume();
      next = await reader.next();
    }
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    await unpacked;
    const cause = unpackingError ?? error;
    const isOurs = /^E[A-Z]+$/.test(String(codeOf(cause)));
    throw cause instanceof SlipwayError || isOurs ? cause : damagedBackup(messageOf(cause));
  }
  await unpacked;
  if (unpackingError) throw damagedBackup(messageOf(unpackingError));
  const [json, checksums] = [texts.get(MANIFEST), texts.get(CHECKSUMS)];
  if (json === undefined) throw damagedBackup(`it has no ${MANIFEST}`);
  // The version is checked first, since a newer release may have other parts.
  const manifest = parseManifest(json);
  const snapshotSha256 = hash.digest("hex");
  if (checksums !== checksumLine(MANIFEST, sha256(json)) + checksumLine(SNAPSHOT, snapshotSha256) + partChecksums)
    throw damagedBackup(`its contents do not match ${CHECKSUMS}`);
  return { id: sha256(checksums), manifest, snapshotSha256, snapshotBytes, registryBytes };
}

/** Like `readBackup`, but keeps none of the data. */
export function checkBackup(file: Bytes): Promise<CheckedBackup> {
  return readBackup(file, async (data) => {
    for await (const _chunk of data);
  });
}

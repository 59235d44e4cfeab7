import { createHash, type Hash } from "node:crypto";
import { posix } from "node:path";
import { pipeline, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { createGunzip, createGzip } from "node:zlib";
import { extract, pack } from "tar-stream";
import { backupManifestCodec } from "../contracts/codecs.js";
import { readable } from "../contracts/format-version.js";
import type { BackupManifest } from "../contracts/types.js";
import { sha256 } from "../digest/digest-of.js";
import { badInput, codeOf, messageOf, SlipwayError } from "../errors/slipway-error.js";

const MANIFEST = "backup.json";
const SNAPSHOT = "etcd-snapshot.db";
const CHECKSUMS = "SHA256SUMS";
const TEXT_LIMIT_BYTES: number = 8 * 1024 * 1024;

export interface CheckedBackup {
  /** The same for the same file. */
  id: string;
  manifest: BackupManifest;
  snapshotSha256: string;
  snapshotBytes: number;
}

const checksumsOf = (manifest: string, snapshotSha256: string): string =>
  `${sha256(manifest)}  ${MANIFEST}\n${snapshotSha256}  ${SNAPSHOT}\n`;

async function* hashing(hash: Hash, source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const chunk of source) {
    hash.update(chunk);
    yield chunk;
  }
}

/** A gzipped tar archive, so that the snapshot can be had without Slipway too. */
export function writeBackup(manifest: BackupManifest, size: number, snapshot: AsyncIterable<Uint8Array>): Readable {
  const archive = pack();
  const header = { mode: 0o600, mtime: new Date(manifest.createdAt) };
  const json = `${JSON.stringify(manifest, undefined, 2)}\n`;
  const hash = createHash("sha256");
  const packed = createGzip({ level: 1 });
  archive.entry({ ...header, name: MANIFEST }, json);
  const entry = archive.entry({ ...header, name: SNAPSHOT, size }) as unknown as NodeJS.WritableStream;
  const source = Readable.from(hashing(hash, snapshot)).once("error", (error) => packed.destroy(error));
  pipeline(source, entry, (error) => {
    if (error) return void packed.destroy(error);
    archive.entry({ ...header, name: CHECKSUMS }, checksumsOf(json, hash.digest("hex")));
    archive.finalize();
  });
  // The reader of the pipeline's end sees any error.
  return pipeline(archive as unknown as NodeJS.ReadableStream, packed, () => undefined);
}

function damaged(cause: string): SlipwayError {
  const next = "check that the file was copied whole, or use another backup";
  return badInput({ code: "DAMAGED_BACKUP", message: `the file is damaged, or not a backup: ${cause}`, next });
}

function parseManifest(json: string): BackupManifest {
  let manifest: BackupManifest;
  try {
    manifest = backupManifestCodec.create(JSON.parse(json));
  } catch {
    // The parser's own message could quote a key.
    throw damaged(`${MANIFEST} cannot be read`);
  }
  const { state, controlPlane } = readable("the backup", manifest);
  const isPlain = (path: string): boolean => path.startsWith("/") && posix.normalize(path) === path;
  if (!state || !controlPlane || !Object.keys(controlPlane.files).every(isPlain))
    throw damaged(`${MANIFEST} is incomplete`);
  return manifest;
}

/** Reads a whole backup, and throws unless all of it is sound. What `keepSnapshot` got is to be trusted only then. */
export async function readBackup(
  file: AsyncIterable<Uint8Array>,
  keepSnapshot: (snapshot: AsyncIterable<Uint8Array>) => Promise<void>,
): Promise<CheckedBackup> {
  const entries = extract();
  const texts = new Map<string, string>();
  const hash = createHash("sha256");
  let snapshotBytes = 0;
  let unpackingError: unknown;
  const unpacked = new Promise<void>((resolve) => {
    pipeline(Readable.from(file), createGunzip(), entries as unknown as NodeJS.WritableStream, (error) => {
      unpackingError = error;
      resolve();
    });
  });
  try {
    for await (const entry of entries) {
      const { name, size = 0 } = entry.header;
      const content = entry as AsyncIterable<Uint8Array>;
      if (name === SNAPSHOT) {
        snapshotBytes = size;
        await keepSnapshot(hashing(hash, content));
      } else if ([MANIFEST, CHECKSUMS].includes(name) && size <= TEXT_LIMIT_BYTES) texts.set(name, await text(content));
      else entry.resume();
    }
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    await unpacked;
    const cause = unpackingError ?? error;
    const isOurs = /^E[A-Z]+$/.test(String(codeOf(cause)));
    throw cause instanceof SlipwayError || isOurs ? cause : damaged(messageOf(cause));
  }
  await unpacked;
  if (unpackingError) throw damaged(messageOf(unpackingError));
  const [json, checksums] = [texts.get(MANIFEST), texts.get(CHECKSUMS)];
  if (json === undefined) throw damaged(`it has no ${MANIFEST}`);
  // The version first, since a newer release may have other parts.
  const manifest = parseManifest(json);
  const snapshotSha256 = hash.digest("hex");
  if (checksums !== checksumsOf(json, snapshotSha256)) throw damaged(`its contents do not match ${CHECKSUMS}`);
  return { id: sha256(checksums), manifest, snapshotSha256, snapshotBytes };
}

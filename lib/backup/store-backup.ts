import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { BackupManifest, MultipartUpload, StoredBackup } from "../contracts/types.js";
import { hashing } from "../digest.js";
import { failed, logAsWarning, messageOf, required, SlipwayError } from "../errors.js";
import { unlessAborted } from "../waiting.js";
import { type BackupEncryption, type BackupKey, decryptBackup, encryptBackup } from "./age-encryption.js";
import { checkBackup } from "./backup-file.js";
import type { Bucket } from "./bucket.js";
import { checksumKeyOf, describeObject, newBackupKey } from "./stored-backups.js";

type Bytes = AsyncIterable<Uint8Array>;

export interface BackupToStore extends Pick<StoredBackup, "cluster" | "clusterId" | "series"> {
  folder: string;
  /** The backup file, unencrypted. It is not read until the bucket has accepted the upload. */
  content: Bytes;
  encryption: BackupEncryption | undefined;
  signal: AbortSignal;
  /** Is awaited before any part is sent, so that the upload can be aborted after this process has been killed. */
  onUploadBegun?(upload: MultipartUpload): Promise<void>;
}

const CLEAN_UP_MS = 10_000;

/** Reads an object as a restore would, and throws unless it is a whole backup with the bytes that were sent. */
async function readBack(
  bucket: Bucket,
  key: string,
  sent: { sha256: string; key: BackupKey | undefined },
): Promise<{ manifest: BackupManifest; sizeBytes: number }> {
  const [hash, object] = [createHash("sha256"), bucket.read(key)];
  let sizeBytes = 0;
  async function* measured(): AsyncGenerator<Uint8Array> {
    for await (const chunk of hashing(hash, object)) {
      sizeBytes += chunk.length;
      yield chunk;
    }
  }
  const damaged = (cause: string): SlipwayError =>
    failed({
      code: "BACKUP_NOT_INTACT",
      message: `${bucket.urlOf(key)} is not intact when it is read back: ${cause}`,
      next: "take another backup and, if that fails too, check the storage",
    });
  try {
    const { content } = await decryptBackup(measured(), () => required(sent.key, "the file's key"));
    const { manifest } = await checkBackup(content);
    if (hash.digest("hex") !== sent.sha256) throw damaged("it differs from what was sent");
    return { manifest, sizeBytes };
  } catch (error) {
    throw error instanceof SlipwayError && error.kind !== "FAILURE_KIND_INPUT" ? error : damaged(messageOf(error));
  } finally {
    object.return(undefined).catch(logAsWarning("cannot close a download"));
  }
}

/** Streams a backup to a bucket, reads it back, and only then marks it as good. Nothing is written to a disk. */
export async function storeBackup(
  bucket: Bucket,
  { folder, content, encryption, signal, onUploadBegun, ...origin }: BackupToStore,
): Promise<{ backup: StoredBackup; manifest: BackupManifest }> {
  const key = newBackupKey(folder, { ...origin, createdAt: new Date().toISOString() }, { isEncrypted: !!encryption });
  const upload = await bucket.beginUpload(key);
  const source = content[Symbol.asyncIterator]();
  // A cluster that stops sending must not keep a server from stopping.
  const plain: Bytes = { [Symbol.asyncIterator]: () => ({ next: () => unlessAborted(source.next(), signal) }) };
  try {
    await onUploadBegun?.(upload);
    const [encrypted, hash] = [encryption && (await encryptBackup(plain, encryption)), createHash("sha256")];
    await bucket.finishUpload(upload, hashing(hash, encrypted?.content ?? plain));
    const sha256 = hash.digest("hex");
    const { manifest, sizeBytes } = await readBack(bucket, key, { sha256, key: encrypted?.key });
    await bucket.write(checksumKeyOf(key), Buffer.from(`${sha256}  ${posix.basename(key)}\n`));
    return { backup: required(describeObject(bucket, { key, sizeBytes }, true), "the backup's name"), manifest };
  } catch (error) {
    const cleaning = bucket.within(CLEAN_UP_MS);
    await Promise.all(
      [cleaning.abortUpload(upload), deleteBackup(cleaning, key)].map((each) =>
        each.catch(logAsWarning("cannot remove a failed backup from its bucket", { cluster: origin.cluster })),
      ),
    );
    throw error;
  } finally {
    source.return?.().catch(logAsWarning("cannot close a backup's source", { cluster: origin.cluster }));
  }
}

/** The checksum goes first, so that an interruption leaves no mark of a good backup that is gone. */
export async function deleteBackup(bucket: Bucket, key: string): Promise<void> {
  await bucket.delete(checksumKeyOf(key));
  await bucket.delete(key);
}

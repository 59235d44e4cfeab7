import { stat } from "node:fs/promises";
import { type BackupEncryption, decryptBackup, encryptBackup } from "../../lib/backup/age-encryption.js";
import { type CheckedBackup, checkBackup } from "../../lib/backup/backup-file.js";
import { pathsLeftOut } from "../../lib/backup/master-files.js";
import type { BackupResponse, GetClusterRequest, UploadBackupRequest } from "../../lib/contracts/types.js";
import { required, SlipwayError } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import type { KeySource } from "../arguments/backup-keys.js";
import { openArchive } from "../arguments/local-files.js";
import { replaceFile } from "../output/replace-file.js";
import { chunksOf } from "./chunks-of.js";

export interface SavedBackup {
  file: string;
  cluster: string;
  createdAt: string;
  sizeBytes: number;
  encrypted: boolean;
  /** The paths in the static pods' volumes that the backup does not hold. */
  leftOut: string[];
}

type Bytes = AsyncIterable<Uint8Array>;

export type VerifiedBackup = CheckedBackup & { encrypted: boolean };

/** `file` names the backup in errors. It is also the path to read, unless `stored` is given. */
export async function checkBackupFile(file: string, keyFor: KeySource, stored?: Bytes): Promise<VerifiedBackup> {
  try {
    const { content, encrypted } = await decryptBackup(stored ?? (await openArchive(file)).content, keyFor);
    return { ...(await checkBackup(content)), encrypted };
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    throw error.amended((problem) => ({ file: problem.file || file }));
  }
}

/** Verifies a backup before it is uploaded. A pipe can be read only once, so only the server verifies that. */
export async function checkUnlessPipe(file: string, keyFor: KeySource): Promise<void> {
  if (!(await stat(file).catch(() => undefined))?.isFIFO()) await checkBackupFile(file, keyFor);
}

/**
 * Encrypts the backup in memory while it is written. An existing file is replaced only after the new one has been read
 * back and verified.
 */
export async function saveBackup(
  pieces: AsyncIterable<BackupResponse>,
  file: string,
  encryption: BackupEncryption | undefined,
): Promise<SavedBackup> {
  const encrypted = encryption && (await encryptBackup(chunksOf(pieces), encryption));
  let checked: CheckedBackup | undefined;
  const check = async (partial: string): Promise<void> => {
    checked = await checkBackupFile(partial, async () => required(encrypted, "the file's key").key);
  };
  const sizeBytes = await replaceFile(file, encrypted?.content ?? chunksOf(pieces), { mode: 0o600, check });
  const { state, createdAt, controlPlane } = required(checked, "the backup's check").manifest;
  const leftOut = controlPlane ? pathsLeftOut(controlPlane) : [];
  return { file, cluster: state?.cluster ?? "", createdAt, sizeBytes, encrypted: encryption !== undefined, leftOut };
}

/** The file is decrypted here, so that neither a private key nor a passphrase reaches the server. */
export async function uploadBackup(
  api: Api,
  target: GetClusterRequest,
  file: Bytes,
  keyFor: KeySource,
): Promise<string> {
  const { content } = await decryptBackup(file, keyFor);
  async function* pieces(): AsyncGenerator<UploadBackupRequest> {
    yield { ...target, identities: [], chunk: new Uint8Array() };
    for await (const chunk of content) yield { cluster: "", clusterfile: undefined, identities: [], chunk };
  }
  return (await api.clusters.uploadBackup(pieces())).backup;
}

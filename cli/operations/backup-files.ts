import { type CheckedBackup, readBackup } from "../../lib/backup/backup-file.js";
import type { BackupResponse, GetClusterRequest, UploadBackupRequest } from "../../lib/contracts/types.js";
import { SlipwayError } from "../../lib/errors/slipway-error.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { openArchive } from "../files/open-archive.js";
import { replaceFile } from "../files/replace-file.js";

export interface SavedBackup {
  file: string;
  cluster: string;
  createdAt: string;
  sizeBytes: number;
}

async function chunksOf(file: string): Promise<AsyncIterable<Uint8Array>> {
  return (await openArchive(file)).content;
}

async function discard(data: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const _chunk of data);
}

export async function checkBackupFile(file: string): Promise<CheckedBackup> {
  try {
    return await readBackup(await chunksOf(file), discard);
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    throw new SlipwayError(
      error.kind,
      error.problems.map((problem) => ({ ...problem, file })),
    );
  }
}

/** An earlier file of that name is replaced only by a backup that has been read back and found whole. */
export async function saveBackup(pieces: AsyncIterable<BackupResponse>, file: string): Promise<SavedBackup> {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const { chunk } of pieces) yield chunk;
  }
  let checked: CheckedBackup | undefined;
  const check = async (partial: string): Promise<void> => {
    checked = await checkBackupFile(partial);
  };
  const sizeBytes = await replaceFile(file, chunks(), { mode: 0o600, check });
  return {
    file,
    cluster: checked?.manifest.state?.cluster ?? "",
    createdAt: checked?.manifest.createdAt ?? "",
    sizeBytes,
  };
}

export async function uploadBackup(api: Api, target: GetClusterRequest, file: string): Promise<string> {
  async function* pieces(): AsyncGenerator<UploadBackupRequest> {
    yield { ...target, chunk: new Uint8Array() };
    for await (const chunk of await chunksOf(file)) yield { cluster: "", clusterfile: undefined, chunk };
  }
  return (await api.clusters.uploadBackup(pieces())).backup;
}

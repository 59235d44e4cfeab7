import { randomBytes } from "node:crypto";
import { createWriteStream, rmSync } from "node:fs";
import { access, constants, open, rename, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { type CheckedBackup, readBackup } from "../../lib/backup/backup-file.js";
import type { BackupRequest, BackupResponse, UploadBackupRequest } from "../../lib/contracts/types.js";
import { badInput, failed, messageOf, SlipwayError } from "../../lib/errors/slipway-error.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { openArchive } from "./upload-image.js";

export interface SavedBackup {
  file: string;
  cluster: string;
  createdAt: string;
  sizeBytes: number;
}

const CHUNK_BYTES: number = 1024 * 1024;

async function chunksOf(file: string): Promise<AsyncIterable<Uint8Array>> {
  return (await openArchive(file)).createReadStream({ highWaterMark: CHUNK_BYTES });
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

export async function checkDestination(file: string): Promise<void> {
  const refuse = (message: string): SlipwayError =>
    badInput({ code: "FILE_UNWRITABLE", file, message, next: "name a file in a folder that you may write to" });
  if ((await stat(file).catch(() => undefined))?.isFile() === false) throw refuse("this is not a regular file");
  await access(dirname(file), constants.W_OK).catch(() => Promise.reject(refuse("its folder is missing or read-only")));
}

/** An earlier file of that name is replaced only by a backup that has been read back and found whole. */
export async function saveBackup(pieces: AsyncIterable<BackupResponse>, file: string): Promise<SavedBackup> {
  const partial = `${file}.partial-${randomBytes(4).toString("hex")}`;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const { chunk } of pieces) yield chunk;
  }
  // Also after Ctrl-C.
  process.once("exit", () => rmSync(partial, { force: true }));
  try {
    await pipeline(chunks, createWriteStream(partial, { flags: "wx", mode: 0o600, flush: true }));
    const { manifest } = await checkBackupFile(partial);
    await rename(partial, file);
    const folder = await open(dirname(file));
    await folder.sync().finally(() => folder.close());
    return {
      file,
      cluster: manifest.state?.cluster ?? "",
      createdAt: manifest.createdAt,
      sizeBytes: (await stat(file)).size,
    };
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    throw failed({
      code: "FILE_UNWRITABLE",
      file,
      message: messageOf(error),
      next: "check the disk, then run the command again",
    });
  }
}

export async function uploadBackup(api: Api, target: BackupRequest, file: string): Promise<string> {
  async function* pieces(): AsyncGenerator<UploadBackupRequest> {
    yield { ...target, chunk: new Uint8Array() };
    for await (const chunk of await chunksOf(file)) yield { cluster: "", clusterfile: undefined, chunk };
  }
  return (await api.clusters.uploadBackup(pieces())).backup;
}

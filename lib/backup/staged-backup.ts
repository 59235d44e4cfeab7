import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { backupManifestCodec, certificateAuthorityCodec, controlPlaneBackupCodec } from "../contracts/codecs.js";
import type { BackupManifest, ControlPlaneBackup, MasterFiles, StagedBackup } from "../contracts/types.js";
import { notFound, required } from "../errors.js";
import { openFrames, sealFrames } from "../secrets/keyring.js";
import { fetchBlob, stageBlob } from "../service/image-client.js";
import type { ServiceContext } from "../service/service-context.js";
import { readBackup } from "./backup-file.js";

export const STAGED_SECONDS = 86_400;

const AGAIN = "run `slipway restore` again, which sends the file anew";

function withoutContents(controlPlane: ControlPlaneBackup): ControlPlaneBackup {
  const masterFiles = controlPlane.masterFiles.map((master) => ({
    ...master,
    files: master.files.map((file) => ({ ...file, text: "", base64: "" })),
  }));
  return { ...controlPlane, masterFiles };
}

/** Checks a backup file, stores it encrypted where every service of the pool can fetch it, and returns its id. */
export async function stageBackup(
  context: ServiceContext,
  pool: string,
  file: AsyncIterable<Uint8Array>,
): Promise<string> {
  const { keyring, records, vault } = context;
  const places: Partial<Record<"snapshot" | "registry", { holder: string; blob: string }>> = {};
  const { id, manifest, ...snapshot } = await readBackup(file, async (data, what) => {
    places[what] = await stageBlob(context, pool, sealFrames(keyring, pool, data));
  });
  const { registryAuthority } = manifest;
  const controlPlane = required(manifest.controlPlane, "the backup's control plane");
  const encoded = Readable.from([controlPlaneBackupCodec.encode(controlPlane)]);
  const files = await stageBlob(context, pool, sealFrames(keyring, pool, encoded));
  await records.stagedBackups.put(id, {
    filesHolder: files.holder,
    filesBlob: files.blob,
    ...required(places.snapshot, "the backup's snapshot"),
    registryHolder: places.registry?.holder ?? "",
    registryBlob: places.registry?.blob ?? "",
    ...snapshot,
    pool,
    id,
    stagedAt: Math.floor(Date.now() / 1000),
    sealedManifest: keyring.seal(
      pool,
      backupManifestCodec.encode({ ...manifest, controlPlane: withoutContents(controlPlane) }),
    ),
    registryAuthorityRef: registryAuthority ? await vault.put(pool, certificateAuthorityCodec, registryAuthority) : "",
  });
  return id;
}

export async function stagedBackup({ records }: ServiceContext, id: string): Promise<StagedBackup> {
  const staged = id ? await records.stagedBackups.get(id) : undefined;
  if (staged) return staged;
  throw notFound({ code: "BACKUP_NOT_FOUND", message: `no backup "${id}" has been uploaded`, next: AGAIN });
}

export async function fetchStaged(
  context: ServiceContext,
  { pool, holder, blob }: Pick<StagedBackup, "pool" | "holder" | "blob">,
): Promise<AsyncIterable<Uint8Array>> {
  const sealed = await fetchBlob(context, pool, [holder], blob).catch(() => {
    throw notFound({ code: "BACKUP_NOT_FOUND", message: "the uploaded backup is no longer there", next: AGAIN });
  });
  return openFrames(context.keyring, pool, sealed);
}

/** Returns the masters' files with their contents. A backup that an earlier release staged has no such files. */
export async function masterFilesOf(context: ServiceContext, staged: StagedBackup): Promise<MasterFiles[]> {
  const { pool, filesHolder: holder, filesBlob: blob } = staged;
  if (!blob) return [];
  return controlPlaneBackupCodec.decode(await buffer(await fetchStaged(context, { pool, holder, blob }))).masterFiles;
}

export function manifestOf({ keyring }: ServiceContext, { pool, sealedManifest }: StagedBackup): BackupManifest {
  return backupManifestCodec.decode(keyring.open(pool, sealedManifest));
}

export async function eraseOldStagedBackups({ records }: ServiceContext): Promise<void> {
  for (const { id, stagedAt } of await records.stagedBackups.list()) {
    if (Date.now() / 1000 - stagedAt > STAGED_SECONDS) await records.stagedBackups.erase(id);
  }
}

import { formatBytes } from "../../lib/bytes.js";
import type { GetClusterRequest } from "../../lib/contracts/types.js";
import { badInput, required } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import {
  encryptionOf,
  encryptionOptions,
  type KeyFlags,
  type KeySource,
  keyOptions,
  keySourceOf,
} from "../arguments/backup-keys.js";
import { type BucketFlags, bucketOptions, isS3Url } from "../arguments/bucket-flags.js";
import { type CliCommand, notEmpty } from "../arguments/command.js";
import { openArchive, targetOf } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  changeOptions,
  type FileFlags,
  fileOption,
  targetFileOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { checkDestination } from "../output/replace-file.js";
import type { StartWorkflow } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";
import type { VerifiedBackup } from "../transfer/backup-files.js";
import type { FoundBackup } from "../transfer/bucket-backups.js";
import { type BackupFlags, listBackups, sendToBucket } from "./backup-bucket.js";

type SourceFlags = FileFlags & KeyFlags & BucketFlags;

async function warnOfLeftOut(output: Output, paths: string[]): Promise<void> {
  const { leftOutWarnings } = await import("../../lib/backup/master-files.js");
  output.problems(leftOutWarnings(paths), "warning");
}

/** A mistyped s3:// must not become a local file that the user believes to be off-site. */
function refuseBucketFlags({ endpoint, region, caFile, virtualHosted }: BucketFlags): void {
  if (!endpoint && !region && !caFile && !virtualHosted) return;
  const message = "--endpoint, --region, --ca-file and --virtual-hosted are for s3://…, and not for a file";
  throw badInput({ code: "USAGE", message, next: "leave them out, or write s3://BUCKET/FOLDER" });
}

async function takeBackup(output: Output, file: string, flags: BackupFlags): Promise<void> {
  const { saveBackup } = await import("../transfer/backup-files.js");
  refuseBucketFlags(flags);
  const target = await targetOf(flags);
  await checkDestination(file);
  const encryption = await encryptionOf(flags);
  // The CLI does the encryption, so that it can verify what it wrote and no passphrase reaches the server.
  const request = { ...target, withRegistry: flags.withRegistry ?? false, recipients: [], unencrypted: true };
  await withSession(output, flags, async ({ api }) => {
    const saved = await saveBackup(api.clusters.backup(request), file, encryption);
    await warnOfLeftOut(output, saved.leftOut);
    const kind = saved.encrypted ? "an encrypted" : "an unencrypted";
    output.result(saved, [`Saved ${kind} backup of ${saved.cluster} in ${file} (${formatBytes(saved.sizeBytes)}).`]);
  });
}

async function verifyBackup(output: Output, from: string, flags: SourceFlags): Promise<void> {
  const { checkBackupFile } = await import("../transfer/backup-files.js");
  const keyFor = keySourceOf(flags);
  if (!isS3Url(from)) {
    refuseBucketFlags(flags);
    return showContents(output, from, await checkBackupFile(from, keyFor));
  }
  const { findByItself, findThroughServer, pathOf, storageOf } = await import("../transfer/bucket-backups.js");
  pathOf(from);
  const { access, cluster } = await storageOf(flags, await targetOf(flags));
  const verify = async ({ url, content }: FoundBackup): Promise<void> =>
    showContents(output, url, await checkBackupFile(url, keyFor, content));
  if (access) return verify(await findByItself(access, from, cluster));
  await withSession(output, flags, async ({ api }) => verify(await findThroughServer(api, from, cluster)));
}

/** Checks what it can without a server, and returns the function that opens the backup once there is one. */
async function backupToRestore(
  output: Output,
  target: GetClusterRequest,
  flags: SourceFlags & { from: string },
  keyFor: KeySource,
): Promise<(api: Api) => Promise<AsyncIterable<Uint8Array>>> {
  const { from } = flags;
  if (!isS3Url(from)) {
    const { checkUnlessPipe } = await import("../transfer/backup-files.js");
    refuseBucketFlags(flags);
    await checkUnlessPipe(from, keyFor);
    return async () => (await openArchive(from)).content;
  }
  const { findByItself, findThroughServer, pathOf, storageOf } = await import("../transfer/bucket-backups.js");
  pathOf(from);
  const { access, cluster } = await storageOf(flags, target);
  const found = access && (await findByItself(access, from, cluster));
  return async (api) => {
    const { url, content } = found ?? (await findThroughServer(api, from, cluster));
    output.note(`Reading ${url}`);
    return content;
  };
}

async function showContents(output: Output, file: string, verified: VerifiedBackup): Promise<void> {
  const { manifest, encrypted, snapshotBytes, registryBytes } = verified;
  const { createdAt, clusterId, masters } = manifest;
  const { cluster, image } = required(manifest.state, "the backup's state");
  const { encryptionFileOf, pathsIn, pathsLeftOut } = await import("../../lib/backup/master-files.js");
  const controlPlane = required(manifest.controlPlane, "the backup's control plane");
  const { path: encryptionPath, text: encryptionText } = encryptionFileOf(controlPlane);
  if (encryptionPath && encryptionText === undefined) {
    throw badInput({
      code: "BACKUP_INCOMPLETE",
      file,
      message: `the backup's Secrets are encrypted at rest, and it does not hold their keys, ${encryptionPath}`,
      next: "take a new backup; this one can be restored only if the Clusterfile or the masters have that file",
    });
  }
  await warnOfLeftOut(output, pathsLeftOut(controlPlane));
  const files = pathsIn(controlPlane);
  output.result(
    { file, cluster, clusterId, createdAt, image, masters, encrypted, snapshotBytes, registryBytes, files },
    [
      `${file} is a complete, ${encrypted ? "encrypted" : "unencrypted"} backup of ${cluster}, taken at ${createdAt}.`,
      `Image: ${image}`,
      `etcd's snapshot: ${formatBytes(snapshotBytes)}`,
      `The registry's contents: ${registryBytes > 0 ? formatBytes(registryBytes) : "none"}`,
      "Files:",
      ...files.map((path) => `  ${path}`),
    ],
  );
}

export function addBackupCommands(program: CliCommand, start: StartWorkflow<"restore">, output: Output): void {
  const backup = program.command("backup");
  backup
    .description("save a cluster's etcd data and its control plane's keys and files, encrypted, in a file or a bucket")
    .option(
      "--to <place>",
      "the file to write, readable only by you, or s3://BUCKET/FOLDER (default: the place in spec.backups)",
      notEmpty,
    )
    .option("--with-registry", "also save the container images in the cluster's registry")
    .with(encryptionOptions, bucketOptions, targetFileOption)
    .example("--to my-cluster.tar.gz.age --passphrase-file passphrase")
    .run((flags: BackupFlags) =>
      flags.to && !isS3Url(flags.to) ? takeBackup(output, flags.to, flags) : sendToBucket(output, flags),
    );

  backup
    .command("list")
    .description("list a cluster's backups in a bucket, the newest first")
    .option("--from <url>", "s3://BUCKET/FOLDER (default: the place in spec.backups)", notEmpty)
    .with(bucketOptions, fileOption("a Clusterfile, whose spec.backups says how to reach the bucket"))
    .example("--cluster my-cluster")
    .run((flags: FileFlags & BucketFlags & { from?: string }) => listBackups(output, flags));

  backup
    .command("verify")
    .description("check that a backup can be decrypted and is complete, without contacting a cluster")
    .argument("<file>", "the backup file, or s3://… of a backup or of its folder")
    .with(keyOptions, bucketOptions, fileOption("a Clusterfile, whose spec.backups says how to reach the bucket"))
    .example("my-cluster.tar.gz.age --passphrase-file passphrase")
    .run((flags: SourceFlags, file: string) => verifyBackup(output, file, flags));

  program
    .command("restore")
    .description("restore a cluster from a backup, onto the masters that can be reached")
    .requiredOption("--from <file>", "the backup file, or s3://… of a backup or of its folder", notEmpty)
    .option("--allow-removal", "restore onto other masters even though the old ones are still running")
    .with(keyOptions, bucketOptions, waiveOption)
    .with(fileOption("a Clusterfile, to restore onto other masters or a cluster that this Slipway has no record of"))
    .with(changeOptions)
    .example("--from my-cluster.tar.gz.age --identity key.txt")
    .run(async (flags: ChangeFlags & SourceFlags & { from: string }) => {
      const { uploadBackup } = await import("../transfer/backup-files.js");
      const target = await targetOf(flags);
      const keyFor = keySourceOf(flags);
      const open = await backupToRestore(output, target, flags, keyFor);
      await start(flags, async ({ api }) => ({
        ...target,
        backup: await uploadBackup(api, target, await open(api), keyFor),
        waivedChecks: waiversOf(flags),
        allowRemoval: flags.allowRemoval,
      }));
    });
}

import type { Command } from "commander";
import { badInput, problem } from "../../lib/errors.js";
import { required } from "../../lib/format-version.js";
import {
  addEncryptionOptions,
  addKeyOptions,
  type EncryptionFlags,
  encryptionOf,
  type KeyFlags,
  keySourceOf,
} from "../arguments/backup-keys.js";
import { targetOf } from "../arguments/local-files.js";
import {
  addChangeOptions,
  addFileOption,
  addWaiveOption,
  type ChangeFlags,
  type FileFlags,
  notEmpty,
  UNRECORDED,
  waiversOf,
} from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { checkDestination } from "../output/replace-file.js";
import { formatBytes } from "../output/text.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

function warnOfLeftOut(output: Output, paths: string[]): void {
  if (paths.length === 0) return;
  const message = `programs, large files and crowded folders are not in the backup: ${paths.join(", ")}`;
  const next = "if a static pod needs them, keep a copy, or have a hook put them on new masters";
  output.problems([problem({ code: "FILES_LEFT_OUT", message, next })], "warning");
}

async function takeBackup(output: Output, command: Command): Promise<void> {
  const flags = command.optsWithGlobals<FileFlags & EncryptionFlags & { to?: string; withRegistry?: boolean }>();
  // Commander would demand a required option of `backup verify` too.
  const file = flags.to ?? command.error("required option '--to <file>' not specified");
  const { saveBackup } = await import("../transfer/backup-files.js");
  const target = await targetOf(flags);
  await checkDestination(file);
  const encryption = await encryptionOf(flags);
  // The CLI encrypts by itself, so that it can check what it has written, and no passphrase reaches the server.
  const request = { ...target, withRegistry: flags.withRegistry ?? false, recipients: [], unencrypted: true };
  await withSession(output, flags, async ({ api }) => {
    const saved = await saveBackup(api.clusters.backup(request), file, encryption);
    warnOfLeftOut(output, saved.leftOut);
    const kind = saved.encrypted ? "an encrypted" : "an unencrypted";
    output.result(saved, [`Saved ${kind} backup of ${saved.cluster} in ${file} (${formatBytes(saved.sizeBytes)}).`]);
  });
}

async function verifyBackup(output: Output, file: string, flags: KeyFlags): Promise<void> {
  const { checkBackupFile } = await import("../transfer/backup-files.js");
  const { manifest, encrypted, snapshotBytes, registryBytes } = await checkBackupFile(file, keySourceOf(flags));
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
      next: "take a new backup; this one restores only where the Clusterfile or the masters have that file",
    });
  }
  warnOfLeftOut(output, pathsLeftOut(controlPlane));
  const files = pathsIn(controlPlane);
  output.result(
    { file, cluster, clusterId, createdAt, image, masters, encrypted, snapshotBytes, registryBytes, files },
    [
      `${file} is a whole, ${encrypted ? "encrypted" : "unencrypted"} backup of ${cluster}, taken at ${createdAt}.`,
      `Image: ${image}`,
      `etcd's snapshot: ${formatBytes(snapshotBytes)}`,
      `The registry's contents: ${registryBytes > 0 ? formatBytes(registryBytes) : "none"}`,
      "Files:",
      ...files.map((path) => `  ${path}`),
    ],
  );
}

export function addBackupCommands(program: Command, output: Output): void {
  const backup = program
    .command("backup")
    .description("save etcd's data and the control plane's keys and files in one encrypted file")
    .option("--to <file>", "the file to write; only you may read it", notEmpty)
    .option("--with-registry", "also the container images in the cluster's registry");
  addFileOption(addEncryptionOptions(backup), UNRECORDED).action(() => takeBackup(output, backup));

  const verify = backup.command("verify <file>").description("check that a backup opens and is whole, with no cluster");
  addKeyOptions(verify).action((file: string) => verifyBackup(output, file, verify.optsWithGlobals<KeyFlags>()));

  const restore = program
    .command("restore")
    .description("put a cluster back as a backup has it, on the masters that answer")
    .option("--allow-removal", "restore onto other masters even though the old ones still run")
    .requiredOption("--from <file>", "the backup", notEmpty);
  addChangeOptions(
    addFileOption(addWaiveOption(addKeyOptions(restore)), "a Clusterfile, for other masters or an unrecorded cluster"),
  ).action(async () => {
    const flags = restore.optsWithGlobals<ChangeFlags & FileFlags & KeyFlags & { from: string }>();
    const { checkUnlessPipe, uploadBackup } = await import("../transfer/backup-files.js");
    const target = await targetOf(flags);
    const keyFor = keySourceOf(flags);
    await checkUnlessPipe(flags.from, keyFor);
    await changeCluster(output, flags, async ({ api }) => ({
      restore: {
        ...UNSENT,
        ...target,
        backup: await uploadBackup(api, target, flags.from, keyFor),
        waivedChecks: waiversOf(flags),
        allowRemoval: flags.allowRemoval,
      },
    }));
  });
}

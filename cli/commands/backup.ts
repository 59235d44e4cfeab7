import type { Command } from "commander";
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
import { checkDestination } from "../files/replace-file.js";
import { changeCluster, UNSENT } from "../operations/change-cluster.js";
import type { Output } from "../output/output.js";
import { formatBytes } from "../output/text.js";
import { withSession } from "../session/session.js";

export function addBackupCommands(program: Command, output: Output): void {
  const backup = program
    .command("backup")
    .description("save etcd's data and the cluster's keys in one file")
    .requiredOption("--to <file>", "the file to write; only you may read it", notEmpty)
    .option("--with-registry", "also the container images in the cluster's registry");
  addFileOption(backup, UNRECORDED).action(async () => {
    const flags = backup.optsWithGlobals<FileFlags & { to: string; withRegistry?: boolean }>();
    const { saveBackup } = await import("../operations/backup-files.js");
    const request = { ...(await targetOf(flags)), withRegistry: flags.withRegistry ?? false };
    await checkDestination(flags.to);
    await withSession(output, flags, async ({ api }) => {
      const saved = await saveBackup(api.clusters.backup(request), flags.to);
      output.result(saved, [`Saved a backup of ${saved.cluster} in ${saved.file} (${formatBytes(saved.sizeBytes)}).`]);
    });
  });

  const restore = program
    .command("restore")
    .description("put a cluster back as a backup has it, on the masters that answer")
    .requiredOption("--from <file>", "the backup", notEmpty);
  addChangeOptions(
    addFileOption(addWaiveOption(restore), "a Clusterfile, for other masters or an unrecorded cluster"),
  ).action(async () => {
    const flags = restore.optsWithGlobals<ChangeFlags & FileFlags & { from: string }>();
    const { checkBackupFile, uploadBackup } = await import("../operations/backup-files.js");
    const target = await targetOf(flags);
    await checkBackupFile(flags.from);
    await changeCluster(output, flags, async ({ api }) => ({
      restore: {
        ...UNSENT,
        ...target,
        backup: await uploadBackup(api, target, flags.from),
        waivedChecks: waiversOf(flags),
      },
    }));
  });
}

import { formatBytes } from "../../lib/bytes.js";
import type { StoredBackup } from "../../lib/contracts/types.js";
import { badInput, failed, required } from "../../lib/errors.js";
import { type EncryptionFlags, encryptionOf } from "../arguments/backup-keys.js";
import type { BucketFlags } from "../arguments/bucket-flags.js";
import { targetOf } from "../arguments/local-files.js";
import type { FileFlags } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { counted, table } from "../output/text.js";
import { withSession } from "../session/session.js";
import type { BackupFolder, Storage } from "../transfer/bucket-backups.js";

export type BackupFlags = FileFlags & EncryptionFlags & BucketFlags & { to?: string; withRegistry?: boolean };

const sentLine = ({ cluster, url, sizeBytes }: StoredBackup): string =>
  `Sent a backup of ${cluster} to ${url} (${formatBytes(sizeBytes)}), and read it back.`;

/** Has the server send a backup to the place and the recipients on record. No plaintext reaches this machine. */
async function sendThroughServer(output: Output, { cluster, settings }: Storage, flags: BackupFlags): Promise<void> {
  // The server refuses a file whose place or recipients have not been applied.
  const { to = settings?.to ?? "", recipient: recipients = settings?.recipients ?? [] } = flags;
  const { passphraseFile, unencrypted, withRegistry, endpoint, region, caFile, virtualHosted } = flags;
  if ([passphraseFile, unencrypted, withRegistry, endpoint, region, caFile, virtualHosted].some(Boolean))
    throw badInput({
      code: "USAGE",
      message: "the server sends this backup as spec.backups says, so no flag can choose its content, key or endpoint",
      next: "leave those flags out, or give --to FILE, or --to s3://… with --endpoint and a choice of encryption",
    });
  await withSession(output, flags, async ({ api }) => {
    const { backup: sent, deleted, warnings } = await api.clusters.sendBackup({ cluster, to, recipients });
    const backup = required(sent, "the backup");
    const pruned = deleted.length > 0 ? [`Deleted ${counted(deleted.length, "older backup")}.`] : [];
    output.resultWithWarnings({ ...backup, deleted, warnings }, [sentLine(backup), ...pruned]);
  });
}

/** Sends a backup from this machine if the flags choose an encryption and name the storage, and else through the server. */
export async function sendToBucket(output: Output, flags: BackupFlags): Promise<void> {
  const { pathOf, requireConfidential, sendByItself, storageOf } = await import("../transfer/bucket-backups.js");
  const { leftOutWarnings } = await import("../../lib/backup/master-files.js");
  const { to: url, recipient, passphraseFile, unencrypted, endpoint, withRegistry = false } = flags;
  if (url) pathOf(url);
  const target = await targetOf(flags);
  const isByHand = url !== undefined && Boolean(recipient || passphraseFile || unencrypted || endpoint);
  const storage = await storageOf(flags, target, { isByHand });
  const { access } = storage;
  if (!url || !access) return sendThroughServer(output, storage, flags);
  const encryption = await encryptionOf(flags);
  requireConfidential(access, encryption);
  await withSession(output, flags, async (session) => {
    // The first Ctrl-C aborts the upload, whose parts the bucket would otherwise keep.
    const interruption = new AbortController();
    const { signal } = interruption;
    session.onInterrupt = () => interruption.abort();
    const pieces = session.api.clusters.backup({ ...target, withRegistry, recipients: [], unencrypted: true }, signal);
    const { backup, leftOut } = await sendByItself(pieces, { access, url, encryption, signal }).catch(
      (error: unknown) => {
        throw signal.aborted
          ? failed({ code: "INTERRUPTED", message: "stopped by SIGINT", next: "run the command again" })
          : error;
      },
    );
    output.resultWithWarnings({ ...backup, deleted: [], warnings: leftOutWarnings(leftOut) }, [sentLine(backup)]);
  });
}

function showFolder(output: Output, { url, series, backups }: BackupFolder): void {
  const rows = backups.map((each) => [
    each.createdAt.replace(/\.\d+Z$/, "Z"),
    each.cluster,
    each.series === series ? `${series} (current)` : each.series,
    formatBytes(each.sizeBytes),
    each.checked ? "yes" : "no",
    each.url,
  ]);
  const heading = ["TAKEN", "CLUSTER", "SERIES", "SIZE", "CHECKED", "URL"];
  output.result(backups, rows.length > 0 ? table([heading, ...rows]) : [`There are no backups in ${url}.`]);
}

export async function listBackups(output: Output, flags: FileFlags & BucketFlags & { from?: string }): Promise<void> {
  const { listByItself, listThroughServer, pathOf, storageOf } = await import("../transfer/bucket-backups.js");
  if (flags.from) pathOf(flags.from);
  else if (flags.endpoint && !flags.file)
    throw badInput({
      code: "USAGE",
      message: "--endpoint needs a bucket to list",
      next: "add --from s3://BUCKET/FOLDER",
    });
  const { access, cluster, settings } = await storageOf(flags, await targetOf(flags), {
    isByHand: Boolean(flags.from || flags.file),
  });
  const url = flags.from ?? settings?.to;
  if (access && url) return showFolder(output, await listByItself(access, url, cluster));
  await withSession(output, flags, async ({ api }) => showFolder(output, await listThroughServer(api, url, cluster)));
}

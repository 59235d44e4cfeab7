import type { SnapshotSettings } from "../contracts/types.js";
import { parseDuration } from "../duration.js";
import { show } from "../messages.js";
import { RECIPIENT_ADVICE, recipientFault } from "../secrets/age-recipient.js";
import type { Field } from "./field.js";

const USUAL_KEPT = 7;
const YEAR_SECONDS: number = 365 * 86_400;
const INTERVAL_ADVICE = "write a time from 1m to 1y, such as 6h";

export const SNAPSHOTS_UNENCRYPTED = "SNAPSHOTS_UNENCRYPTED";
export const ENCRYPTION_ADVICE = "add `recipients: [AGE-KEY]` to spec.snapshots, or `unencrypted: true`";

/** A folder that the user chose may be on shared storage, so the spec must say whether to encrypt snapshots there. */
export const lacksEncryptionChoice = (snapshots: SnapshotSettings | undefined): boolean =>
  snapshots !== undefined && snapshots.folder !== "" && snapshots.recipients.length === 0 && !snapshots.unencrypted;

export function readRecipient(field: Field): string {
  const recipient = field.text();
  const fault = recipientFault(recipient);
  if (fault) field.error("INVALID_RECIPIENT", fault, RECIPIENT_ADVICE);
  return recipient;
}

export function readSnapshots(field: Field): SnapshotSettings | undefined {
  // A mistyped key is an error, or the user would believe that the cluster has backups.
  const names = ["every", "keep", "folder", "recipients", "unencrypted"] as const;
  const { every, keep, folder, recipients, unencrypted } = field.section(names, { strict: true });
  if (!field.given) return undefined;
  const [interval, count, path] = [every.requiredText(INTERVAL_ADVICE), keep.text(), folder.text()];
  const everySeconds = parseDuration(interval) ?? 0;
  if (interval && (everySeconds < 60 || everySeconds > YEAR_SECONDS))
    every.error("INVALID_SNAPSHOTS", `cannot be ${show(interval)}`, INTERVAL_ADVICE);
  if (count && !/^[1-9]\d{0,3}$/.test(count))
    keep.error("INVALID_SNAPSHOTS", `cannot be ${show(count)}`, "write a number from 1 to 9999");
  if (path && (!path.startsWith("/") || /\p{Cc}/u.test(path)))
    folder.error("INVALID_PATH", `${show(path)} is not an absolute path`, "write one such as /var/backups/etcd");
  const snapshots = {
    everySeconds,
    keep: Number(count) || USUAL_KEPT,
    folder: path,
    recipients: recipients.list().map(readRecipient),
    unencrypted: unencrypted.flag(false),
  };
  if (snapshots.unencrypted && snapshots.recipients.length > 0)
    unencrypted.error("INVALID_SNAPSHOTS", "cannot be true beside recipients", "keep one of the two");
  // This is only a warning, because the cluster's timer may be running already. The planner decides that.
  if (lacksEncryptionChoice(snapshots))
    folder.warn(SNAPSHOTS_UNENCRYPTED, "would get the cluster's keys unencrypted", ENCRYPTION_ADVICE);
  return snapshots;
}

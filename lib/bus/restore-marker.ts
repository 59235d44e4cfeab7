import { refused } from "../errors.js";
import { FORMAT_VERSION } from "../format-version.js";
import { type Bus, bucketId } from "./bus.js";
import { openRecords } from "./records.js";

const UNFINISHED = "restore.unfinished";

/**
 * No operation starts while a restore is unfinished. A marker that is older than an operation is therefore a purged one
 * that a crash of NATS has brought back, and restoring again would replace newer state.
 */
export async function isRestoreUnfinished(bus: Bus): Promise<boolean> {
  const marker = await bus.buckets.records.get(UNFINISHED);
  if (marker?.operation !== "PUT") return false;
  const { time } = await bus.manager.streams.getMessage(`KV_${bucketId("records")}`, { seq: marker.revision });
  const operations = await openRecords(bus).operations.list();
  return !operations.some(({ operation }) => new Date(operation?.startedAt ?? 0) > time);
}

export async function markRestoreBegun({ buckets }: Bus): Promise<void> {
  await buckets.records.put(UNFINISHED, Buffer.of(FORMAT_VERSION));
}

/**
 * The marker is deleted, not purged: a crash may bring a purged marker back, and the next restore would wipe the state.
 */
export const markRestoreFinished = ({ buckets }: Bus): Promise<void> => buckets.records.delete(UNFINISHED);

export async function requireWholeState(bus: Bus): Promise<void> {
  if (!(await isRestoreUnfinished(bus))) return;
  const message = "a restore of Slipway's own state has not finished";
  throw refused({ code: "RESTORE_UNFINISHED", message, next: "run `slipway state restore` again" });
}

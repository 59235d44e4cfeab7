// Reads and writes the records of checks. Nothing here logs in to a host.
import { gunzipSync, gzipSync } from "node:zlib";
import { getClusterResponseCodec, watchRecordCodec } from "../../../../lib/contracts/codecs.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";

// NATS limits a message to 1 MiB.
const LARGEST_STATUS_BYTES = 500_000;
const LONGEST_LIST = 10_000;
const LONGEST_TEXT = 400;

/** A problem without its remote output, and short enough for a list. */
export const briefProblem = (problem: v1.Problem): v1.Problem => ({
  ...problem,
  message: problem.message.slice(0, LONGEST_TEXT),
  next: problem.next.slice(0, LONGEST_TEXT),
  output: "",
});

export function packStatus(status: v1.GetClusterResponse, longest: number = LONGEST_LIST): Uint8Array {
  const fields = Object.entries(status).map(([name, value]) => [
    name,
    Array.isArray(value) ? value.slice(0, longest) : value,
  ]);
  const packed = gzipSync(getClusterResponseCodec.encode(Object.fromEntries(fields)));
  return packed.length <= LARGEST_STATUS_BYTES || longest === 0 ? packed : packStatus(status, Math.floor(longest / 2));
}

export const unpackStatus = ({ status }: v1.CheckRecord): v1.GetClusterResponse =>
  getClusterResponseCodec.decode(gunzipSync(status));

/** A cluster's last operation, and the digest by which a check is known to have come after it. */
export interface Standing {
  lastOperation: v1.Operation | undefined;
  basis: string;
}

export async function standingOf({ records }: ServiceContext, record: v1.ClusterRecord): Promise<Standing> {
  const lastOperation = (await records.operations.get(record.lastOperation))?.operation;
  // The end is part of the digest, since a resumed operation keeps its id.
  return { lastOperation, basis: digestOf([record.specRef, record.lastOperation, lastOperation?.endedAt ?? ""]) };
}

/** A record that an earlier cluster of the same name left behind counts as absent. */
export const ifOwn = <T extends { clusterId: string }>(
  stored: T | undefined,
  record: v1.ClusterRecord,
): T | undefined => (stored?.clusterId === record.clusterId ? stored : undefined);

const ownWatch = (stored: v1.WatchRecord | undefined, record: v1.ClusterRecord): v1.WatchRecord =>
  ifOwn(stored, record) ?? watchRecordCodec.create({ clusterId: record.clusterId });

export async function readWatch({ records }: ServiceContext, record: v1.ClusterRecord): Promise<v1.WatchRecord> {
  return ownWatch(await records.watches.get(record.name), record);
}

/** Writes the fields that `change` returns, and keeps the others. */
export function updateWatch(
  { records }: ServiceContext,
  record: v1.ClusterRecord,
  change: (watch: v1.WatchRecord) => Partial<v1.WatchRecord>,
): Promise<void> {
  return records.watches.update(record.name, async (stored) => {
    const watch = ownWatch(stored, record);
    return { ...watch, ...change(watch) };
  });
}

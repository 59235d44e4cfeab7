// What is on record about a cluster's off-site backups. Nothing here calls a bucket or a host.
import { backupRecordCodec, clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { asWarning, summarise } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** The part of spec.backups that decides when a backup is due. It holds no secret, so it may be cached. */
export interface Schedule {
  everySeconds: number;
  place: string;
}

const MINUTE_MS = 60_000;
const LONGEST_RETRY_MS: number = 15 * MINUTE_MS;
const [SHORTEST_GRACE_MS, LONGEST_GRACE_MS] = [5 * MINUTE_MS, 60 * MINUTE_MS];
const CACHED_SCHEDULES = 10_000;

export const placeOf = ({ endpoint, to }: v1.BackupSettings): string => digestOf([endpoint, to]);

/** A list of a large fleet would otherwise decrypt every cluster's spec each time. */
const schedules = new Map<string, Schedule | undefined>();

async function scheduleOf({ vault }: ServiceContext, { specRef }: v1.ClusterRecord): Promise<Schedule | undefined> {
  if (schedules.has(specRef)) return schedules.get(specRef);
  const { backups } = await vault.get(clusterSpecCodec, specRef);
  const schedule = backups && { everySeconds: backups.everySeconds, place: placeOf(backups) };
  if (schedules.size >= CACHED_SCHEDULES) schedules.clear();
  schedules.set(specRef, schedule);
  return schedule;
}

/** Ignores what an earlier cluster of this name left. Of what was stored for another place, only the series stays. */
export async function readBackupRecord(
  { records }: ServiceContext,
  { name, clusterId }: v1.ClusterRecord,
  place: string,
): Promise<v1.BackupRecord> {
  const found = await records.backups.get(name);
  const own = found?.clusterId === clusterId ? found : backupRecordCodec.create();
  if (own.place === place) return own;
  return backupRecordCodec.create({ clusterId, place, series: own.series, seriesBasis: own.seriesBasis });
}

export interface BackupStanding extends Schedule {
  stored: v1.BackupRecord;
}

/** Returns undefined for a cluster without spec.backups. */
export async function backupStandingOf(
  context: ServiceContext,
  record: v1.ClusterRecord,
): Promise<BackupStanding | undefined> {
  const schedule = await scheduleOf(context, record);
  return schedule && { ...schedule, stored: await readBackupRecord(context, record, schedule.place) };
}

/** Returns when the next attempt is due, in milliseconds since 1970. A failed one is retried ever less often. */
export function nextAttemptAt({ everySeconds, stored }: BackupStanding, now: number): number {
  const [everyMs, lastAt] = [everySeconds * 1000, Date.parse(stored.lastAttemptAt) || 0];
  const retryMs = Math.min(MINUTE_MS * 2 ** (stored.attempts - 1), LONGEST_RETRY_MS);
  const pauseMs = stored.attempts > 0 ? Math.min(retryMs, everyMs) : everyMs;
  // An attempt that lies in the future was made by a wrong clock, and must not stop the backups until then.
  return lastAt === 0 || lastAt > now + pauseMs ? 0 : lastAt + pauseMs;
}

/** `appliedAt` stands in for the start of a schedule that no server has ever run. */
export function judgeBackups(
  cluster: string,
  { everySeconds, stored }: BackupStanding,
  { appliedAt, now }: { appliedAt: string; now: number },
): v1.Problem[] {
  const { lastGood, failure, notPruned, since } = stored;
  const everyMs = everySeconds * 1000;
  const last = lastGood ? `the last good one is of ${lastGood.createdAt}` : "Slipway knows of no good one";
  const again = `run \`slipway backup --cluster ${cluster}\``;
  const dueAt = lastGood ? Date.parse(lastGood.createdAt) + everyMs : Date.parse(since || appliedAt);
  const isOverdue = now > dueAt + Math.min(Math.max(everyMs, SHORTEST_GRACE_MS), LONGEST_GRACE_MS);
  return [
    ...failure.slice(0, 1).map((cause) => ({
      code: "BACKUP_FAILED",
      message: `the last off-site backup failed, and ${last}: ${summarise(cause)}`,
      next: `${cause.next || "fix the cause"}; a server tries again by itself, or ${again}`,
    })),
    ...(isOverdue
      ? [
          {
            code: "BACKUP_OVERDUE",
            message: `an off-site backup has been due since ${new Date(dueAt).toISOString()}, and ${last}`,
            next: `${again}; only a running \`slipway serve\` follows the schedule`,
          },
        ]
      : []),
    ...notPruned.slice(0, 1).map(notPrunedWarning),
  ].map(asWarning);
}

export const notPrunedWarning = (cause: v1.Problem): v1.Problem =>
  asWarning({
    code: "BACKUP_NOT_PRUNED",
    message: `the last off-site backup is good, but older ones or their parts remain: ${summarise(cause)}`,
    next: `${cause.next || "fix the cause"}; the next backup tries again`,
  });

/** The problems of the recorded spec.backups, for `status`. */
export async function backupProblems(context: ServiceContext, record: v1.ClusterRecord): Promise<v1.Problem[]> {
  const standing = await backupStandingOf(context, record);
  if (!standing) return [];
  const appliedAt = (await context.records.operations.get(record.lastOperation))?.operation?.endedAt ?? "";
  return judgeBackups(record.name, standing, { appliedAt, now: Date.now() });
}

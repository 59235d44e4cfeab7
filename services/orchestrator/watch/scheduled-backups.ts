import type { ClusterRecord } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { BACKUP_WORK, sendBackup } from "../api/send-backup.js";
import { backupStandingOf, nextAttemptAt } from "../backups/backup-record.js";
import type { RecurringWork } from "../engine/recurring-work.js";

const WHILE_BUSY_MS = 5_000;
/** An operation may take days, and must not leave its cluster without backups for that long. */
const LONGEST_WAIT_MS = 3_600_000;

/** Sends the backups of spec.backups. It never takes a cluster's own lease. */
export function scheduledBackups(context: ServiceContext): RecurringWork {
  const { records, instance: caller } = context;
  const hasRunLong = async (operation: string): Promise<boolean> => {
    const startedAt = (await records.operations.get(operation))?.operation?.startedAt ?? "";
    return Date.now() - Date.parse(startedAt) > LONGEST_WAIT_MS;
  };
  return {
    name: BACKUP_WORK,
    // Each backup holds a few parts of 16 MiB in memory, and is encrypted in this process.
    atOnce: 3,

    async dueAt(record: ClusterRecord): Promise<number | undefined> {
      const standing = await backupStandingOf(context, record);
      const dueAt = standing && nextAttemptAt(standing, Date.now());
      if (dueAt === undefined || dueAt > Date.now()) return dueAt;
      // An operation may restart API servers, which would fail the backup for no fault.
      const lease = await records.leases.get(record.name);
      return lease && !(await hasRunLong(lease.operation)) ? Date.now() + WHILE_BUSY_MS : dueAt;
    },

    async run(record: ClusterRecord, signal: AbortSignal): Promise<void> {
      await sendBackup(context, record, { caller, signal });
    },
  };
}

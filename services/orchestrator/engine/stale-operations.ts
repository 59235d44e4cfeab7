import type { Plan } from "../../../lib/contracts/types.js";
import { stackOf } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { Journal } from "./journal/journal.js";

const UNATTENDED_MINUTES = 15;
const SIGN_OF_LIFE_EVERY_MS = 30_000;
const DESTRUCTIVE_ACTIONS: string[] = [
  "delete",
  "restore",
  "remove-master",
  "remove-worker",
  "drop-storage-host",
  "delete-claim",
];

const isDestructive = ({ changes }: Plan): boolean =>
  changes.some(({ action }) => DESTRUCTIVE_ACTIONS.includes(action));
const isRecent = (time: string): boolean => Date.now() - Date.parse(time) <= UNATTENDED_MINUTES * 60_000;

/** The operation is destructive, and was interrupted too long ago to resume without a person's decision. */
export const isStale = ({ plan, progress }: Journal, drivenAt: string): boolean =>
  !progress.ending && isDestructive(plan) && !isRecent(drivenAt) && !isRecent(progress.lastEventAt);

/**
 * Periodically notes that the operation is running, until the returned function is called. The journal cannot tell when
 * an operation was interrupted, since one step may run for hours without an entry.
 */
export function noteSignsOfLife({ records, log }: ServiceContext, id: string): () => Promise<void> {
  let writing: Promise<void> = Promise.resolve();
  let drivenAt = new Date().toISOString();
  const note = (): void => {
    // A process that was paused for long has not been running the operation.
    if (!isRecent(drivenAt)) return;
    drivenAt = new Date().toISOString();
    writing = records.unfinished
      .update(id, async (record) => record && { ...record, drivenAt })
      .catch((error: unknown) => log.warn({ operation: id, stack: stackOf(error) }, "cannot note that it is running"));
  };
  const timer = setInterval(note, SIGN_OF_LIFE_EVERY_MS).unref();
  return () => {
    clearInterval(timer);
    return writing;
  };
}

/**
 * Decides which interrupted operations a server must leave to a person. Whoever killed a delete or a restore may have
 * meant to stop it, and by now the cluster may be in use again.
 */
export class StaleOperations {
  /** The operations found to be stale, each with the time of its last sign of life. */
  private readonly waiting = new Map<string, string>();

  constructor(private readonly context: ServiceContext) {}

  async waitsForResume(id: string, drivenAt: string): Promise<boolean> {
    if (isRecent(drivenAt)) return false;
    if (this.waiting.get(id) === drivenAt) return true;
    const journal = await Journal.load(this.context, id);
    if (!journal || !isStale(journal, drivenAt)) return false;
    this.waiting.set(id, drivenAt);
    const { workflow, cluster } = journal.header;
    this.context.log.warn(
      { operation: id },
      `the ${workflow} of ${cluster} is destructive and was interrupted over ${UNATTENDED_MINUTES} minutes ago, ` +
        `so it waits for \`slipway op resume ${id}\` or \`slipway op cancel ${id}\``,
    );
    return true;
  }
}

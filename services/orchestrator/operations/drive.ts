import type { OperationEvent } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { Dispatcher } from "../runner/dispatcher.js";
import { Saga } from "../runner/saga.js";
import type { ClusterLease } from "./cluster-lease.js";
import { recordEnd, recordStart } from "./cluster-record.js";
import { briefOperation } from "./describe-operation.js";
import type { Journal } from "./journal.js";
import { installationOf, type MasterLock } from "./master-lock.js";

const CANCEL_EVERY_MS = 250;

/** Brings the indexes into line with the journal. */
export async function index({ records }: ServiceContext, journal: Journal): Promise<void> {
  await records.operations.put(journal.id, { operation: briefOperation(journal) });
  if (!journal.progress.ending) return;
  await Promise.all([records.cancellations.delete(journal.id), records.unfinished.delete(journal.id)]);
}

export async function end(
  context: ServiceContext,
  journal: Journal,
  lease: ClusterLease,
  ending: Partial<OperationEvent>,
): Promise<void> {
  // First, so that whoever sees the end finds the record up to date.
  await recordEnd(context, journal, lease);
  await journal.append({ ...ending, type: "EVENT_TYPE_ENDED" });
  await lease.confirm();
  await index(context, journal);
}

export interface Hold {
  journal: Journal;
  lease: ClusterLease;
  lock: MasterLock;
}

/** Runs an operation to its end. If this throws, as it does after `halted`, the operation is left for a later holder. */
export async function drive(
  context: ServiceContext,
  { journal, lease, lock }: Hold,
  halted: AbortSignal,
): Promise<void> {
  const { records, settings } = context;
  const cancellation = new AbortController();
  const cancelled = cancellation.signal;
  const lookForCancel = async (): Promise<void> => {
    const found = await records.cancellations.get(journal.id);
    if (found) cancellation.abort(found.caller);
  };
  // A watch would be quicker, but can miss a write while NATS changes its leader.
  const timer = setInterval(() => lookForCancel().catch(() => undefined), CANCEL_EVERY_MS).unref();
  try {
    await lookForCancel();
    await recordStart(context, journal, lease);
    const { epoch } = lease;
    const until = AbortSignal.any([lease.lost, lock.lost]);
    const terms = { pool: journal.plan.pool, operation: journal.id, epoch, until, cancelled };
    const dispatcher = await Dispatcher.open(context, { ...terms, confirm: () => lock.confirm() });
    const fence = { installation: await installationOf(context), epoch };
    const parts = { journal, dispatcher, settings, fence, cancelled, halted: AbortSignal.any([halted, until]) };
    const state = await new Saga(parts).run();
    await lock.release();
    await end(context, journal, lease, { state, caller: cancelled.reason ?? "" });
  } finally {
    clearInterval(timer);
  }
}

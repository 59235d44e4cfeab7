import type { OperationEvent } from "../../../lib/contracts/types.js";
import { logAsWarning } from "../../../lib/errors.js";
import { measure } from "../../../lib/metrics.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { installationOf } from "../cluster/find-record.js";
import { briefOperation } from "./catalogue.js";
import type { ClusterLease } from "./cluster-lease.js";
import type { ClusterLock } from "./cluster-lock.js";
import { recordEnd, recordStart } from "./cluster-record.js";
import type { Journal } from "./journal/journal.js";
import { Dispatcher } from "./runner/dispatcher.js";
import { Saga } from "./runner/saga.js";
import { noteSignsOfLife } from "./stale-operations.js";

const CANCEL_EVERY_MS = 250;

interface Hold {
  journal: Journal;
  lease: ClusterLease;
  lock: ClusterLock;
}

/** Runs an operation to its end. If this throws, as it does after `halted`, the operation is left for a later holder. */
export async function runOperation(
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
  const warn = logAsWarning("cannot look for a cancel", { operation: journal.id });
  // A watch would be quicker, but can miss a write while NATS changes its leader.
  const timer = setInterval(() => lookForCancel().catch(warn), CANCEL_EVERY_MS).unref();
  const stopNoting = noteSignsOfLife(context, journal.id);
  try {
    await lookForCancel();
    await recordStart(context, journal, lease);
    const { epoch } = lease;
    const until = AbortSignal.any([lease.lost, lock.lost]);
    const terms = { pool: journal.plan.pool, operation: journal.id, epoch, until, cancelled };
    const dispatcher = await Dispatcher.open(context, { ...terms, isLocked: () => lock.isHeld() });
    const fence = { installation: await installationOf(context), epoch };
    const parts = { journal, dispatcher, settings, fence, cancelled, halted: AbortSignal.any([halted, until]) };
    const state = await new Saga(parts).run();
    await Promise.all([lock.release(), stopNoting()]);
    await endOperation(context, journal, lease, { state, caller: cancelled.reason ?? "" });
  } finally {
    clearInterval(timer);
    await stopNoting();
  }
}

/** Updates the indexes of operations from the journal. */
export async function indexOperation({ records }: ServiceContext, journal: Journal): Promise<void> {
  await records.operations.put(journal.id, { operation: briefOperation(journal), drivenAt: "" });
  if (!journal.progress.ending) return;
  await Promise.all([records.cancellations.delete(journal.id), records.unfinished.erase(journal.id)]);
}

export async function endOperation(
  context: ServiceContext,
  journal: Journal,
  lease: ClusterLease,
  ending: Partial<OperationEvent>,
): Promise<void> {
  // The record is written first, so that whoever sees the end finds it up to date.
  await recordEnd(context, journal, lease);
  await journal.append({ ...ending, type: "EVENT_TYPE_ENDED" });
  measure({
    of: "operation",
    workflow: journal.header.workflow,
    state: String(ending.state).replace("OPERATION_STATE_", "").toLowerCase(),
  });
  await lease.confirm();
  await indexOperation(context, journal);
}

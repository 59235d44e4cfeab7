import { randomUUID } from "node:crypto";
import type { OperationEvent } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { Dispatcher } from "../runner/dispatcher.js";
import { Saga } from "../runner/saga.js";
import type { ClusterLease } from "./cluster-lease.js";
import { recordEnd, recordStart } from "./cluster-record.js";
import { briefOperation } from "./describe-operation.js";
import type { Journal } from "./journal.js";

/** Brings the indexes into line with the journal. */
export async function index({ records }: ServiceContext, journal: Journal): Promise<void> {
  await records.operations.put(journal.id, { operation: briefOperation(journal) });
  if (!journal.progress.ending) return;
  await Promise.all([records.cancellations.delete(journal.id), records.unfinished.delete(journal.id)]);
}

export async function end(context: ServiceContext, journal: Journal, ending: Partial<OperationEvent>): Promise<void> {
  // First, so that whoever sees the end finds the record up to date.
  await recordEnd(context, journal);
  await journal.append({ ...ending, type: "EVENT_TYPE_ENDED" });
  await index(context, journal);
}

/** Runs an operation to its end. If this throws, the operation is left interrupted, for a later holder. */
export async function drive(context: ServiceContext, journal: Journal, lease: ClusterLease): Promise<void> {
  const { bus, records } = context;
  const cancellation = new AbortController();
  const cancel = ({ caller }: { caller: string }): void => cancellation.abort(caller);
  const stopWatching = await records.cancellations.watch(journal.id, cancel);
  try {
    const pendingCancel = await records.cancellations.get(journal.id);
    if (pendingCancel) cancel(pendingCancel);
    await recordStart(context, journal);
    const { id: installation } = await records.installation.getOrCreate("this", { id: randomUUID() });
    const dispatcher = await Dispatcher.open(bus, journal.plan.pool, journal.id, lease.lost);
    const fence = { installation, epoch: lease.epoch };
    const state = await new Saga({ journal, dispatcher, fence, cancelled: cancellation.signal }).run();
    await end(context, journal, { state, caller: cancellation.signal.reason ?? "" });
  } finally {
    stopWatching();
  }
}

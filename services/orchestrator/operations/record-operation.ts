import type { OperationEvent } from "../../../lib/contracts/types.js";
import { measure } from "../../../lib/metrics.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Journal } from "../journal/journal.js";
import type { ClusterLease } from "./cluster-lease.js";
import { recordEnd } from "./cluster-record.js";
import { briefOperation } from "./describe-operation.js";

/** Brings the indexes into line with the journal. */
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
  // First, so that whoever sees the end finds the record up to date.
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

import { readAuditData } from "../../../lib/bus/audit.js";
import { AUDIT_STREAM, type Bus, JOURNAL_STREAM } from "../../../lib/bus/bus.js";
import { lastMessage } from "../../../lib/bus/read-stream.js";
import { isForgottenSince, operationsByCluster } from "../../../lib/bus/secrets-in-use.js";
import { auditSubject, journalSubject } from "../../../lib/bus/subjects.js";
import type { AuditData, Operation } from "../../../lib/contracts/types.js";
import { refused } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { ClusterLease } from "./cluster-lease.js";
import { superseded } from "./cluster-lock.js";
import { isOperationId } from "./journal/journal.js";

const DAY_MS = 86_400_000;

async function prune({ bus, records }: ServiceContext, { id, cluster }: Operation): Promise<void> {
  if ((await records.unfinished.get(id)) || (await records.clusters.get(cluster))?.lastOperation === id) return;
  await bus.manager.streams.purge(JOURNAL_STREAM, { filter: journalSubject(id) });
  await Promise.all([records.revisedPlans.erase(id), records.cancellations.erase(id)]);
  // The index entry is erased last, so that the next sweep finishes what a crash leaves.
  await records.operations.erase(id);
}

/**
 * Removes the journals of operations that ended more than `operationRetentionDays` ago, or are not among their
 * cluster's newest `operationsKept`. A recorded cluster's last operation stays, and so do all audit events.
 */
export async function pruneOperations(context: ServiceContext): Promise<void> {
  const { records, settings } = context;
  const { operationRetentionDays: days, operationsKept: kept } = settings;
  const isDue = ({ endedAt }: Operation, position: number): boolean =>
    endedAt !== "" &&
    ((kept > 0 && position >= kept) || (days > 0 && Date.now() - Date.parse(endedAt) > days * DAY_MS));
  for (const [cluster, operations] of await operationsByCluster(records)) {
    for (const operation of operations.filter(isDue).reverse()) {
      const mayBeResumed = operation === operations[0] && operation.state !== "OPERATION_STATE_SUCCEEDED";
      if (!mayBeResumed) await prune(context, operation);
      else if (!(await records.clusters.get(cluster))) {
        const lease = await ClusterLease.take(records.leases, cluster, "");
        if (lease) await prune(context, operation).finally(() => lease.release());
      }
    }
  }
}

/** Returns the audit event of the end of an operation whose journal is gone, or undefined for any other id. */
export async function prunedOperation(bus: Bus, id: string): Promise<Partial<AuditData> | undefined> {
  const ending = isOperationId(id) && (await lastMessage(bus, AUDIT_STREAM, auditSubject("*", id, "ended")));
  if (!ending || (await lastMessage(bus, JOURNAL_STREAM, journalSubject(id)))) return undefined;
  return readAuditData(ending.data);
}

/** A request that is repeated after its operation was pruned must not run a second time. */
export async function requireNotPruned(bus: Bus, id: string): Promise<void> {
  if (!(await prunedOperation(bus, id))) return;
  throw refused({
    code: "OPERATION_PRUNED",
    message: `this request_id started the operation ${id}, which has ended and was pruned since`,
    next: `see its outcome with \`slipway audit --operation ${id}\`, or give the request a new id`,
  });
}

/** The secrets of a forgotten cluster's operations are erased, so none of them can be resumed. */
export async function requireNotForgotten(bus: Bus, cluster: string, endedAt: string): Promise<void> {
  if (await isForgottenSince(bus, cluster, endedAt))
    throw superseded(`the cluster ${cluster} was forgotten after this operation ended`);
}

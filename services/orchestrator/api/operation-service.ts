import type * as v1 from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Operations } from "../operations/operations.js";
import { auditingRefusal } from "./audit-refusal.js";
import { readAudit } from "./read-audit.js";
import { watchOperation } from "./watch-operation.js";

/** Without `resumesByItself`, an interrupted operation has no end to wait for. */
export function operationService(
  { bus }: ServiceContext,
  operations: Operations,
  { caller, resumesByItself }: { caller: string; resumesByItself: boolean },
): v1.OperationService {
  return {
    getOperation: async ({ id }) => ({ operation: await operations.catalogue.get(id) }),
    listOperations: async ({ cluster }) => ({ operations: await operations.catalogue.list(cluster) }),
    cancelOperation: async ({ id }) => ({ operation: await operations.cancel(id, caller) }),
    resumeOperation: async ({ id, deadlines }) => {
      const { cluster } = await operations.catalogue.get(id);
      const request = { cluster, workflow: "resume", target: id, caller };
      return { operation: await auditingRefusal(bus, request, operations.resume(id, caller, deadlines)) };
    },

    async *watchOperation({ id, afterSequence, noFollow }, signal): AsyncIterable<v1.WatchOperationResponse> {
      const { interrupted } = await operations.catalogue.get(id);
      const follows = !noFollow && (resumesByItself || !interrupted || operations.driver.dropped.has(id));
      yield* watchOperation(bus, id, afterSequence, follows ? signal : undefined);
    },

    async *readAudit(request, signal): AsyncIterable<v1.ReadAuditResponse> {
      // A mistyped id must not pass for an operation without events.
      if (request.operation) await operations.catalogue.load(request.operation);
      yield* readAudit(bus, request, signal);
    },
  };
}

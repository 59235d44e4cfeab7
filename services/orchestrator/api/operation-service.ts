import { AUDIT_STREAM } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import { isClusterName } from "../../../lib/clusterfile/index.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Operations } from "../operations/operations.js";
import { watchOperation } from "./watch-operation.js";

/** Without `resumesByItself`, an interrupted operation has no end to wait for. */
export function operationService(
  { bus }: ServiceContext,
  operations: Operations,
  { caller, resumesByItself }: { caller: string; resumesByItself: boolean },
): v1.OperationService {
  return {
    getOperation: async ({ id }) => ({ operation: await operations.get(id) }),
    listOperations: async ({ cluster }) => ({ operations: await operations.list(cluster) }),
    cancelOperation: async ({ id }) => ({ operation: await operations.cancel(id, caller) }),
    resumeOperation: async ({ id }) => ({ operation: await operations.resume(id, caller) }),

    async *watchOperation({ id, afterSequence, noFollow }, signal): AsyncIterable<v1.WatchOperationResponse> {
      const { interrupted } = await operations.get(id);
      const follows = !noFollow && (resumesByItself || !interrupted);
      yield* watchOperation(bus, id, afterSequence, follows ? signal : undefined);
    },

    async *readAudit({ cluster, afterPosition, follow }, signal): AsyncIterable<v1.ReadAuditResponse> {
      if (cluster && !isClusterName(cluster)) {
        throw badInput({ code: "INVALID_NAME", message: `${cluster} is not a cluster's name`, next: "correct it" });
      }
      const subject = auditSubject(cluster || "*", "*", "*");
      const options = { afterPosition, followUntil: follow ? signal : undefined };
      for await (const message of readStream(bus, AUDIT_STREAM, subject, options)) {
        yield { position: message.seq, event: message.string() };
      }
    },
  };
}

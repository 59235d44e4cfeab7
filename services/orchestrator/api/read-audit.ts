import { readAuditData } from "../../../lib/bus/audit.js";
import { AUDIT_STREAM, type Bus } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import type { AuditData, ReadAuditRequest, ReadAuditResponse } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { isClusterName } from "../../../lib/names.js";
import type { Caller } from "../engine/caller.js";
import { isOperationId } from "../engine/journal/journal.js";

/** A limited caller sees its own calls outside operations, and every event of the clusters in its scope. */
function isVisible({ name, accessScope }: Caller, { caller, operation, cluster, pool }: Partial<AuditData>): boolean {
  return (
    accessScope.isUnlimited ||
    (caller === name && !operation) ||
    Boolean(cluster && pool && accessScope.hasCluster(cluster, pool))
  );
}

export async function* readAudit(
  bus: Bus,
  asker: Caller,
  { cluster, operation, since, afterPosition, follow }: ReadAuditRequest,
  signal: AbortSignal | undefined,
): AsyncGenerator<ReadAuditResponse> {
  const sinceMs = since ? Date.parse(since) : 0;
  if (cluster && !isClusterName(cluster)) {
    throw badInput({ code: "INVALID_NAME", message: `${cluster} is not a cluster's name`, next: "correct it" });
  }
  if (operation && !isOperationId(operation)) {
    throw badInput({ code: "INVALID_NAME", message: `${operation} is not an operation's id`, next: "correct it" });
  }
  if (since && (Number.isNaN(sinceMs) || !/^\d{4}-\d\d-\d\d/.test(since))) {
    throw badInput({
      code: "INVALID_TIME",
      message: `${since} is not a time`,
      next: "write it as 2030-01-31T12:00:00Z",
    });
  }
  const subject = auditSubject(cluster || "*", operation || "*", "*");
  const options = { afterPosition, followUntil: follow ? signal : undefined };
  for await (const message of readStream(bus, AUDIT_STREAM, subject, options)) {
    const data = readAuditData(message.data);
    // The event's own time is used, since a restored event was stored long after it happened.
    const time = data ? Date.parse(message.json<{ time: string }>().time) : 0;
    // Agents may publish on this one subject, and must not be able to forge other events through it.
    const isForged =
      message.subject.endsWith(".message-set-aside") &&
      data &&
      (data.cluster || data.caller || message.json<{ type: string }>().type !== "io.slipway.message-set-aside");
    if (data && !isForged && !(time < sinceMs) && isVisible(asker, data))
      yield { position: message.seq, event: message.string() };
  }
}

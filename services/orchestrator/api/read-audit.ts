import { readAuditData } from "../../../lib/audit/publish-audit.js";
import { AUDIT_STREAM, type Bus } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import { isClusterName } from "../../../lib/clusterfile/index.js";
import type { ReadAuditRequest, ReadAuditResponse } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors/slipway-error.js";
import { isOperationId } from "../journal/journal.js";

export async function* readAudit(
  bus: Bus,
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
    const isWanted = message.time.getTime() >= sinceMs && readAuditData(message.data);
    if (isWanted) yield { position: message.seq, event: message.string() };
  }
}

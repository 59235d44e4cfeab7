import { auditMessage, readAuditData } from "../../../../lib/bus/audit.js";
import { AUDIT_STREAM, type Bus } from "../../../../lib/bus/bus.js";
import type { Outgoing } from "../../../../lib/bus/publish.js";
import { lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../../lib/bus/subjects.js";
import type { EventType, OperationEvent, OperationHeader, Plan } from "../../../../lib/contracts/types.js";
import type { Progress } from "./progress.js";

const STEP_OUTCOMES: Partial<Record<EventType, string>> = {
  EVENT_TYPE_STEP_SUCCEEDED: "succeeded",
  EVENT_TYPE_STEP_FAILED: "failed",
  EVENT_TYPE_STEP_CANCELLED: "cancelled",
};

const lowerName = (value: string, prefix: string): string =>
  value.replace(prefix, "").toLowerCase().replaceAll("_", "-");

export function auditMessageOf(
  { id, header, plan, progress }: { id: string; header: OperationHeader; plan: Plan; progress: Progress },
  event: OperationEvent,
): Outgoing {
  const { type, time, sequence, phase, host, subject, rollback, durationMs, worker, problems } = event;
  const caller = event.caller || progress.request.caller;
  const outcome = type === "EVENT_TYPE_ENDED" ? lowerName(event.state, "OPERATION_STATE_") : STEP_OUTCOMES[type];
  const { cluster, pool, workflow, planDigest } = header;
  const fields = {
    ...{ cluster, pool, operation: id, workflow, sequence, caller },
    ...{ phase, host, subject, rollback, durationMs, worker, problems, outcome },
    ...(type === "EVENT_TYPE_PLANNED" && {
      planDigest,
      imageDigest: plan.imageDigest,
      changes: plan.changes,
      phases: plan.stages.map((stage) => stage.phase),
    }),
  };
  return auditMessage(lowerName(type, "EVENT_TYPE_"), fields, { id: `${id}-${sequence}`, time });
}

/** The sequence number of the operation's last journal event that is in the audit stream. */
export async function lastAuditedSequence(bus: Bus, cluster: string, operation: string): Promise<number> {
  const subject = auditSubject(cluster, operation, "*");
  const last = await lastMessage(bus, AUDIT_STREAM, subject);
  let sequence = last ? readAuditData(last.data)?.sequence : 0;
  if (sequence !== undefined) return sequence;
  for await (const { data } of readStream(bus, AUDIT_STREAM, subject)) {
    sequence = readAuditData(data)?.sequence ?? sequence;
  }
  return sequence ?? 0;
}

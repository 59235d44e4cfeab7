import { randomUUID } from "node:crypto";
import { AUDIT_STREAM, type Bus } from "../../../lib/bus/bus.js";
import { lastMessage } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import { isClusterName } from "../../../lib/clusterfile/index.js";
import { auditDataCodec } from "../../../lib/contracts/codecs.js";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { AuditData, EventType, OperationEvent, OperationHeader, Plan } from "../../../lib/contracts/types.js";
import { publishSurely } from "./publish-surely.js";

// Stands in a subject for a cluster or an operation that there is none of.
const NONE = "_";
const PROBLEMS_AT_MOST = 50;

const STEP_OUTCOMES: Partial<Record<EventType, string>> = {
  EVENT_TYPE_STEP_SUCCEEDED: "succeeded",
  EVENT_TYPE_STEP_FAILED: "failed",
};

const lowerName = (value: string, prefix: string): string =>
  value.replace(prefix, "").toLowerCase().replaceAll("_", "-");

async function publish(bus: Bus, name: string, id: string, time: string, fields: Partial<AuditData>): Promise<void> {
  const problems = fields.problems?.slice(0, PROBLEMS_AT_MOST);
  const data = auditDataCodec.create({ ...fields, problems, version: FORMAT_VERSION });
  const cluster = isClusterName(data.cluster) ? data.cluster : NONE;
  const event = {
    specversion: "1.0",
    id,
    source: `/slipway/clusters/${cluster}`,
    type: `io.slipway.${name}`,
    subject: data.operation || undefined,
    time,
    datacontenttype: "application/json",
    data: auditDataCodec.toJson(data),
  };
  await publishSurely(bus, auditSubject(cluster, data.operation || NONE, name), JSON.stringify(event), { msgID: id });
}

/** For what happens outside any operation, such as a refusal. */
export function auditCall(bus: Bus, name: string, fields: Partial<AuditData>): Promise<void> {
  return publish(bus, name, randomUUID(), new Date().toISOString(), fields);
}

export function auditEvent(
  bus: Bus,
  { id, header, plan }: { id: string; header: OperationHeader; plan: Plan },
  event: OperationEvent,
): Promise<void> {
  const { type, sequence, caller, phase, host, rollback, durationMs, worker, problems } = event;
  const outcome = type === "EVENT_TYPE_ENDED" ? lowerName(event.state, "OPERATION_STATE_") : STEP_OUTCOMES[type];
  const { cluster, workflow, planDigest } = header;
  const phases = plan.stages.map((stage) => stage.phase);
  return publish(bus, lowerName(type, "EVENT_TYPE_"), `${id}-${sequence}`, event.time, {
    ...{
      cluster,
      operation: id,
      workflow,
      sequence,
      caller,
      phase,
      host,
      rollback,
      durationMs,
      worker,
      problems,
      outcome,
    },
    ...(type === "EVENT_TYPE_PLANNED" && { planDigest, imageDigest: plan.imageDigest, changes: plan.changes, phases }),
  });
}

/** How much of an operation's journal auditors already have. */
export async function lastAuditedSequence(bus: Bus, cluster: string, operation: string): Promise<number> {
  const message = await lastMessage(bus, AUDIT_STREAM, auditSubject(cluster, operation, "*"));
  return message ? Number(JSON.parse(Buffer.from(message.data).toString()).data.sequence) : 0;
}

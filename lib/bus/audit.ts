import { randomUUID } from "node:crypto";
import type { JsMsg } from "nats";
import { auditDataCodec } from "../contracts/codecs.js";
import type { AuditData } from "../contracts/types.js";
import { problem } from "../errors.js";
import { FORMAT_VERSION } from "../format-version.js";
import type { Logger } from "../logger.js";
import { isClusterName } from "../names.js";
import { type Bus, SET_ASIDE_STREAM } from "./bus.js";
import { type Outgoing, publishInOrder } from "./publish.js";
import { auditSubject, setAsideSubject } from "./subjects.js";

// This subject token stands for "no cluster" or "no operation".
const NONE = "_";
const PROBLEMS_AT_MOST = 50;
const TEXT_AT_MOST = 2_000;
const HOSTS_AT_MOST = 1_000;

/** An event is stored once, however often it is published under its id. */
export function auditMessage(
  name: string,
  fields: Partial<AuditData>,
  { id = randomUUID(), time = new Date().toISOString() }: { id?: string; time?: string } = {},
): Outgoing {
  // A problem may quote the request, and an event over NATS' limit of 1 MiB would be lost.
  const cut = (text: string): string => text.slice(0, TEXT_AT_MOST);
  const problems = fields.problems
    ?.slice(0, PROBLEMS_AT_MOST)
    .map((each) => ({ ...each, message: cut(each.message), next: cut(each.next), file: cut(each.file) }));
  const hosts = fields.hosts?.slice(0, HOSTS_AT_MOST);
  const data = auditDataCodec.create({
    ...fields,
    cluster: cut(fields.cluster ?? ""),
    problems,
    hosts,
    version: FORMAT_VERSION,
  });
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
  return { subject: auditSubject(cluster, data.operation || NONE, name), payload: JSON.stringify(event), msgID: id };
}

export async function publishAudit(bus: Bus, name: string, fields: Partial<AuditData>): Promise<void> {
  await publishInOrder(bus, [auditMessage(name, fields)]);
  bus.onAudit?.();
}

/** Returns undefined for a message on an audit subject that is not one of Slipway's events. */
export function readAuditData(message: Uint8Array): Partial<AuditData> | undefined {
  try {
    const { specversion, data } = JSON.parse(Buffer.from(message).toString());
    return specversion && data?.version ? data : undefined;
  } catch {
    return undefined;
  }
}

const KEPT_BYTES: number = 64 * 1024;

/** Moves an unreadable message to a stream where an operator can inspect it, and records an audit event. */
export async function setAside(
  { bus, log, instance }: { bus: Bus; log: Logger; instance: string },
  { subject, data }: Pick<JsMsg, "subject" | "data">,
): Promise<void> {
  const { seq } = await bus.jetStream.publish(setAsideSubject(subject), data.subarray(0, KEPT_BYTES));
  const malformed = problem({
    code: "MALFORMED_MESSAGE",
    message: `a message on ${subject} could not be read; it is number ${seq} in the stream ${SET_ASIDE_STREAM}`,
    next: "find out what else publishes on Slipway's subjects",
  });
  log.error({ subject }, malformed.message);
  await publishAudit(bus, "message-set-aside", { worker: instance, problems: [malformed] });
}

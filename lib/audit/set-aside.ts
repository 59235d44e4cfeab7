import type { JsMsg } from "nats";
import { SET_ASIDE_STREAM } from "../bus/bus.js";
import { setAsideSubject } from "../bus/subjects.js";
import { problem } from "../errors/slipway-error.js";
import type { ServiceContext } from "../service/service-context.js";
import { publishAudit } from "./publish-audit.js";

const KEPT_BYTES: number = 64 * 1024;

/** Keeps a message that cannot be read where an operator can look at it, and tells the auditors. */
export async function setAside(
  { bus, log, instance }: ServiceContext,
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

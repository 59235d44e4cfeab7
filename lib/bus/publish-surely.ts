import { ErrorCode, type JetStreamPublishOptions, type PubAck } from "nats";
import { codeOf, transient } from "../errors/slipway-error.js";
import { waitFor } from "../waiting/wait-for.js";
import { type Bus, LEASE_TTL_MS } from "./bus.js";

const PASSING_FAULTS: unknown[] = [ErrorCode.Timeout, ErrorCode.NoResponders, ErrorCode.Disconnect];

/** Rides out a restart of NATS. The message id keeps a repeated message from being stored twice. */
export async function publishSurely(
  { jetStream }: Bus,
  subject: string,
  payload: Uint8Array | string,
  options: Partial<JetStreamPublishOptions> & { msgID: string },
): Promise<PubAck> {
  const attempt = (): Promise<PubAck | undefined> =>
    jetStream.publish(subject, payload, { ...options, timeout: 5_000 }).catch((error: unknown) => {
      if (PASSING_FAULTS.includes(codeOf(error))) return undefined;
      throw error;
    });
  const acknowledgement = await waitFor(attempt, { timeoutMs: LEASE_TTL_MS });
  if (acknowledgement) return acknowledgement;
  throw transient({ code: "NATS_FAULT", message: `NATS did not store a message on ${subject}`, next: "check NATS" });
}

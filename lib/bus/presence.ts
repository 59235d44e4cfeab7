import { Empty, ErrorCode, RequestStrategy, type Subscription } from "nats";
import { presenceCodec } from "../contracts/codecs.js";
import type { WorkerService } from "../contracts/phases.js";
import type { Presence } from "../contracts/types.js";
import { codeOf, type ProblemFields } from "../errors.js";
import type { Bus } from "./bus.js";
import { respond } from "./connect-nats.js";
import { presenceSubject } from "./subjects.js";

export function announcePresence(bus: Bus, service: WorkerService, pool: string, presence: Presence): Subscription {
  return bus.connection.subscribe(presenceSubject(pool, service), {
    callback: (error, message) => error ?? respond(message, presenceCodec.encode(presence)),
  });
}

/** Yields the number of slots of each copy of a service that answers within a second. */
export async function* slotsOfCopies(bus: Bus, service: WorkerService, pool: string): AsyncGenerator<number> {
  const options = { strategy: RequestStrategy.Timer, maxWait: 1_000 };
  for await (const { data } of await bus.connection.requestMany(presenceSubject(pool, service), Empty, options))
    yield presenceCodec.tryDecode(data)?.slots ?? 0;
}

/** Returns false only if NATS reports no responders, so a slow service still counts as present. */
export async function isPresent(bus: Bus, service: WorkerService, pool: string): Promise<boolean> {
  return bus.connection.request(presenceSubject(pool, service), undefined, { timeout: 5_000 }).then(
    () => true,
    (error: unknown) => codeOf(error) !== ErrorCode.NoResponders,
  );
}

export function missingService(service: WorkerService, pool: string): ProblemFields {
  return {
    code: "SERVICE_MISSING",
    message: `no ${service} service is running for the pool "${pool}"`,
    next: `start one with \`slipway serve ${service} --pools ${pool}\` (in embedded mode, set SLIPWAY_POOLS=${pool})`,
  };
}

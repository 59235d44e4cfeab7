import { ErrorCode } from "nats";
import { codeOf, type ProblemFields } from "../errors/slipway-error.js";
import type { Bus } from "./bus.js";
import { presenceSubject, type WorkerService } from "./subjects.js";

export function announcePresence(bus: Bus, service: WorkerService, pool: string): void {
  bus.connection.subscribe(presenceSubject(pool, service), {
    queue: service,
    callback: (error, message) => error ?? message.respond(),
  });
}

/** False only if NATS says that nobody listens: a slow service is still present. */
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

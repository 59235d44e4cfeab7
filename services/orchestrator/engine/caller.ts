import { publishAudit } from "../../../lib/bus/audit.js";
import type { Bus } from "../../../lib/bus/bus.js";
import type { Role } from "../../../lib/config/access-file.js";
import { type AccessScope, NOT_PERMITTED } from "../../../lib/config/access-scope.js";
import type { AuditData } from "../../../lib/contracts/types.js";
import { hasProblem, toFailure } from "../../../lib/errors.js";
import type { MemoryQuota } from "../../../lib/service/memory-quota.js";

export interface Caller {
  /** The name that audit events record. */
  name: string;
  role: Role;
  accessScope: AccessScope;
  /** A prefix that keeps this caller's request ids apart from everyone else's. */
  requestSpace: string;
  /** The quota of the present call. */
  memoryQuota?: MemoryQuota;
  /** The public keys that came with the present call, in PEM. */
  callerKeys?: string | undefined;
}

const auditedRefusals = new WeakSet<object>();

export const isAuditedRefusal = (error: unknown): boolean => error instanceof Error && auditedRefusals.has(error);

/** Skips a NOT_PERMITTED error, which the guard audits for every call. */
export async function auditRefusal(bus: Bus, fields: Partial<AuditData>, error: unknown): Promise<void> {
  if (hasProblem(error, NOT_PERMITTED)) return;
  await publishAudit(bus, "refused", { ...fields, problems: toFailure(error).problems, outcome: "refused" });
  if (error instanceof Error) auditedRefusals.add(error);
}

/** Audits the refusal of a changing call that makes no plan. */
export function auditingRefusal<T>(bus: Bus, fields: Partial<AuditData>, call: Promise<T>): Promise<T> {
  return call.catch((error: unknown) => auditRefusal(bus, fields, error).then(() => Promise.reject(error)));
}

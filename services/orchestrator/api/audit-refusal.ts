import { publishAudit } from "../../../lib/audit/publish-audit.js";
import type { Bus } from "../../../lib/bus/bus.js";
import type { AuditData } from "../../../lib/contracts/types.js";
import { toFailure } from "../../../lib/errors/slipway-error.js";

/** For the calls that would change something without planning anew. */
export function auditingRefusal<T>(bus: Bus, fields: Partial<AuditData>, call: Promise<T>): Promise<T> {
  return call.catch(async (error: unknown) => {
    await publishAudit(bus, "refused", { ...fields, problems: toFailure(error).problems, outcome: "refused" });
    throw error;
  });
}

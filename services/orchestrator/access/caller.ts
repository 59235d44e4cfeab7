import type { Role } from "../../../lib/config/access-file.js";
import type { AccessScope } from "../../../lib/config/access-scope.js";
import type { MemoryQuota } from "../../../lib/service/memory-quota.js";

export interface Caller {
  /** As audit events have it. */
  name: string;
  role: Role;
  accessScope: AccessScope;
  /** Keeps its request ids apart from everyone else's. */
  requestSpace: string;
  /** Of the present call. */
  memoryQuota?: MemoryQuota;
}

import type { Role } from "../../../lib/config/access-file.js";
import type { Allowance } from "../../../lib/service/memory-quota.js";
import type { Reach } from "../../../lib/config/access-scope.js";

export interface Caller {
  /** As audit events have it. */
  name: string;
  role: Role;
  reach: Reach;
  /** Keeps its request ids apart from everyone else's. */
  requestSpace: string;
  /** Of the present call. */
  allowance?: Allowance;
}

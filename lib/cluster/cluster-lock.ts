import type { LockRecord } from "../contracts/types.js";
import { refused, type SlipwayError } from "../errors.js";

export const LOCK_LIFETIME_SECONDS = 30;

export function lockedByAnother(cluster: string, host: string, lock: LockRecord): SlipwayError {
  const { operation, orchestrator } = lock;
  return refused({
    code: "CLUSTER_BUSY",
    host,
    message: `the cluster ${cluster} is busy with the operation ${operation}, which ${orchestrator} runs`,
    next: `wait for it to end; if that Slipway is killed, its lock expires within ${LOCK_LIFETIME_SECONDS} s`,
  });
}

import type { EtcdMember } from "../../../lib/contracts/types.js";
import { toFailure } from "../../../lib/errors.js";
import type { Script, Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import type { Gateway } from "../access/gateway.js";
import type { NodeIdentity } from "./inspect-node.js";

export interface EtcdMembership {
  members(): Promise<EtcdMember[]>;
  /** The caller must have checked that the removal keeps quorum. */
  remove(step: Step, leaving: EtcdMember, members: EtcdMember[]): Promise<void>;
}

/** How one distribution turns hosts into nodes. Everything else about a cluster goes through its Kubernetes API. */
export interface ClusterRuntime {
  /** `start` and `join` first wipe what an earlier attempt left on the host, and mark the host as joined last. */
  start(step: Step, node: NodeIdentity): Promise<void>;
  join(step: Step, api: ClusterApi, node: NodeIdentity, asMaster: boolean): Promise<void>;
  /** Cleans up after an earlier attempt that has already joined the host. */
  tidyAfterJoin(step: Step, api: ClusterApi): Promise<void>;
  reset(step: Step): Script;
  restartKubelet(step: Step): Script;
  /** Upgrades a drained node from the new rootfs, after every API server unless this call upgrades that too. */
  upgrade(step: Step): Promise<void>;
  etcd(gateway: Gateway): Promise<EtcdMembership>;
}

/** Revokes a join's token once the join is known to have ended. */
export async function revokeAfter(step: Step, joining: Promise<void>, revoke: () => Promise<void>): Promise<void> {
  await joining.catch(async (error: unknown) => {
    // After any other kind of error, the host may still be joining, for this delivery or for another.
    if (toFailure(error).kind === "FAILURE_KIND_FAILED" && !step.signal.aborted) await revoke();
    throw error;
  });
  await revoke();
}

import type { EtcdMember } from "../../../lib/contracts/types.js";
import type { Script } from "../../../lib/steps/run-script.js";
import type { Step } from "../../../lib/steps/step.js";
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

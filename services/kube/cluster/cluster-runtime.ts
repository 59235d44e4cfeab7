import type { EtcdMember } from "../../../lib/contracts/types.js";
import type { Script } from "../../../lib/steps/run-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import type { Gateway } from "../access/gateway.js";
import type { NodeIdentity } from "./inspect-node.js";

export interface EtcdMembership {
  members(): Promise<EtcdMember[]>;
  /** The caller has judged it safe. */
  remove(step: Step, leaving: EtcdMember, members: EtcdMember[]): Promise<void>;
}

/** What makes nodes of hosts. Everything else about a cluster goes through its API, whichever made it. */
export interface ClusterRuntime {
  /** Both first wipe what an earlier try has left on the host, and mark it as joined last. */
  start(step: Step, node: NodeIdentity): Promise<void>;
  join(step: Step, api: ClusterApi, node: NodeIdentity, asMaster: boolean): Promise<void>;
  /** For a host that an earlier try has joined. */
  tidyAfterJoin(step: Step, api: ClusterApi): Promise<void>;
  reset(step: Step): Script;
  restartKubelet(step: Step): Script;
  /** From the new rootfs, on a drained node. Every API server is upgraded by then, unless this does that too. */
  upgrade(step: Step): Promise<void>;
  etcd(gateway: Gateway): Promise<EtcdMembership>;
}

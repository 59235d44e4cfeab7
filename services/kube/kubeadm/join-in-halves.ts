import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { readSharedFiles } from "../access/gateway.js";
import { clearEarlierNode, ownNodeNamed } from "../nodes/earlier-node.js";
import { inspectNode, type NodeIdentity } from "../nodes/inspect-node.js";
import { revokeJoinToken, withJoinToken } from "./bootstrap-token.js";
import { CONFIG_FILE, NODE_CONFIG_FILE, runKubeadm } from "./node-scripts.js";
import {
  DISCOVERY_FILE,
  renderDiscovery,
  renderJoinConfig,
  renderPromotionConfig,
  renderRegistrationConfig,
} from "./render-kubeadm-config.js";

/**
 * The half of a master's join that etcd has no part in, so that all masters of a new cluster can do it at once.
 * The kubelet calls an API server that is up, where a whole join has it back off until its own is.
 */
export async function registerMaster(step: Step, api: ClusterApi): Promise<void> {
  const { node, registeredIn } = await inspectNode(step);
  if (registeredIn === step.command.operation) return revokeJoinToken(step, api);
  await clearEarlierNode(step, api, node, await ownNodeNamed(api, node));
  const shared = await readSharedFiles(api.gateway);
  await withJoinToken(step, api, (token) => {
    const files = {
      ...shared,
      [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, true),
      [NODE_CONFIG_FILE]: renderRegistrationConfig(step.recipe, node, token),
      [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData),
    };
    return runKubeadm(step, { part: "kubelet", verb: "join", asMaster: true, files });
  });
}

/** Gives a registered master its etcd member and its control plane. */
export function promoteMaster(step: Step, api: ClusterApi, node: NodeIdentity): Promise<void> {
  return withJoinToken(step, api, (token) => {
    const files = {
      [CONFIG_FILE]: renderPromotionConfig(step.recipe, node, token),
      [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData),
    };
    return runKubeadm(step, { part: "control-plane", verb: "join", asMaster: true, files });
  });
}

import { failed } from "../../../lib/errors/slipway-error.js";
import { OUTPUTS } from "../../../lib/steps/phases.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "../access/cluster-api.js";
import { readSharedFiles } from "../access/gateway.js";
import { isVotingMember, leaveEtcd } from "../etcd/membership.js";
import { liftBars } from "../nodes/bars.js";
import { describeNode } from "../nodes/read-nodes.js";
import { registerMasterAgain } from "../nodes/restart-kubelet.js";
import { revokeJoinToken, tokenFor, withJoinToken } from "./bootstrap-token.js";
import { CONFIG_FILE, inspectNode, kubeScript, runKubeadm } from "./node-scripts.js";
import { DISCOVERY_FILE, renderDiscovery, renderInitConfig, renderJoinConfig } from "./render-kubeadm-config.js";

export async function initCluster(step: Step): Promise<StepOutputs> {
  const { node, joinedIn } = await inspectNode(step);
  const files = { [CONFIG_FILE]: renderInitConfig(step.recipe, node, tokenFor(step)) };
  if (!joinedIn) await runKubeadm(step, { verb: "init", asMaster: true, files });
  return { [OUTPUTS.nodeName]: node.name };
}

export async function joinCluster(step: Step, api: ClusterApi): Promise<StepOutputs> {
  const asMaster = step.command.phase === "join-master";
  const { node, joinedIn } = await inspectNode(step);
  const { name } = node;
  const registered = await unlessStatus(NOT_FOUND, api.core.readNode({ name }));
  if (registered && describeNode(registered).address !== node.address) {
    throw failed({
      code: "DUPLICATE_NODE_NAME",
      message: `the cluster already has a node named ${name}, at ${describeNode(registered).address}`,
      next: "give this host a name of its own",
    });
  }
  const hasJoined = asMaster
    ? joinedIn && (await isVotingMember(step, api))
    : joinedIn === step.command.operation || (joinedIn && registered);
  if (hasJoined) {
    // Only its Node was deleted. To join anew it would have to leave etcd, which may need it.
    if (asMaster && !(registered && describeNode(registered).controlPlane)) await registerMasterAgain(step, api, name);
    await revokeJoinToken(step, api);
    return { [OUTPUTS.nodeName]: name };
  }

  // What an earlier attempt left in the cluster would block this one.
  if (asMaster) await leaveEtcd(step);
  await step.confirm();
  if (registered) await unlessStatus(NOT_FOUND, api.core.deleteNode({ name }));
  await liftBars(api, node);
  const shared = asMaster ? await readSharedFiles(api.gateway) : {};
  await withJoinToken(step, api, (token) => {
    const files = {
      ...shared,
      [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, asMaster),
      [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData),
    };
    return runKubeadm(step, { verb: "join", asMaster, files });
  });
  return { [OUTPUTS.nodeName]: name };
}

export async function resetNode(step: Step): Promise<void> {
  await step.change({ title: "resetting the node", text: kubeScript(step, "reset-node.sh") });
}

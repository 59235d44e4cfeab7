import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { EtcdClient } from "../access/etcd-client.js";
import { type Gateway, readSharedFiles } from "../access/gateway.js";
import { clearEarlierNode, ownNodeNamed } from "../cluster/barred-nodes.js";
import type { ClusterRuntime, EtcdMembership } from "../cluster/cluster-runtime.js";
import { inspectNode, type NodeIdentity } from "../cluster/inspect-node.js";
import { revokeJoinToken, tokenFor, withJoinToken } from "./bootstrap-token.js";
import { CONFIG_FILE, type KubeadmRun, kubeScript, NODE_CONFIG_FILE, runKubeadm } from "./node-scripts.js";
import {
  DISCOVERY_FILE,
  renderDiscovery,
  renderInitConfig,
  renderJoinConfig,
  renderPromotionConfig,
  renderRegistrationConfig,
} from "./render-kubeadm-config.js";
import { upgradeKubelet } from "./upgrade.js";

async function etcd(gateway: Gateway): Promise<EtcdMembership> {
  const client = await EtcdClient.open(gateway);
  return {
    members: () => client.members(),
    async remove(step, leaving, members): Promise<void> {
      const successor = members.find((member) => member !== leaving && member.healthy && !member.learner);
      if (successor && leaving.healthy && (await client.leaderId()) === leaving.id) {
        await client.moveLeadership(leaving, successor);
        step.note(`moved etcd's leadership to ${successor.address}`);
      }
      await step.confirm();
      await client.remove(leaving);
      step.note(`removed etcd member ${BigInt(leaving.id).toString(16)}`);
    },
  };
}

function runJoin(
  step: Step,
  api: ClusterApi,
  run: Pick<KubeadmRun, "part" | "asMaster">,
  filesFor: (token: string) => Record<string, string>,
): Promise<void> {
  const discovery = { [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData) };
  return withJoinToken(step, api, (token) =>
    runKubeadm(step, { ...run, verb: "join", files: { ...filesFor(token), ...discovery } }),
  );
}

export const kubeadm: ClusterRuntime = {
  start(step, node): Promise<void> {
    const files = { [CONFIG_FILE]: renderInitConfig(step.recipe, node, tokenFor(step)) };
    return runKubeadm(step, { verb: "init", asMaster: true, files });
  },

  async join(step, api, node, asMaster): Promise<void> {
    const shared = asMaster ? await readSharedFiles(api.gateway) : {};
    await runJoin(step, api, { asMaster }, (token) => ({
      ...shared,
      [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, asMaster),
    }));
  },

  tidyAfterJoin: revokeJoinToken,
  reset: (step) => ({ title: "resetting the node", text: kubeScript(step, "reset-node.sh") }),
  restartKubelet: (step) => ({ title: "restarting the kubelet", text: kubeScript(step, "restart-kubelet.sh") }),
  upgrade: upgradeKubelet,
  etcd,
};

/**
 * Runs the half of a master's join that does not involve etcd, so that all masters of a new cluster can run it at once.
 * The kubelet then calls an API server that is already up, whereas in a single join it backs off until its own is.
 */
export async function registerMaster(step: Step, api: ClusterApi): Promise<void> {
  const { node, registeredIn } = await inspectNode(step);
  if (registeredIn === step.command.operation) return revokeJoinToken(step, api);
  await clearEarlierNode(step, api, node, await ownNodeNamed(api, node));
  const shared = await readSharedFiles(api.gateway);
  await runJoin(step, api, { part: "kubelet", asMaster: true }, (token) => ({
    ...shared,
    [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, true),
    [NODE_CONFIG_FILE]: renderRegistrationConfig(step.recipe, node, token),
  }));
}

/** Gives a registered master its etcd member and its control plane. */
export function promoteMaster(step: Step, api: ClusterApi, node: NodeIdentity): Promise<void> {
  return runJoin(step, api, { part: "control-plane", asMaster: true }, (token) => ({
    [CONFIG_FILE]: renderPromotionConfig(step.recipe, node, token),
  }));
}

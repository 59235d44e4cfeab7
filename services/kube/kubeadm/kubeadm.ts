import { type Gateway, readSharedFiles } from "../access/gateway.js";
import { EtcdClient } from "../etcd/etcd-client.js";
import type { ClusterRuntime, EtcdMembership } from "../runtimes/cluster-runtime.js";
import { revokeJoinToken, tokenFor, withJoinToken } from "./bootstrap-token.js";
import { CONFIG_FILE, kubeScript, runKubeadm } from "./node-scripts.js";
import { DISCOVERY_FILE, renderDiscovery, renderInitConfig, renderJoinConfig } from "./render-kubeadm-config.js";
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

export const kubeadm: ClusterRuntime = {
  start(step, node): Promise<void> {
    const files = { [CONFIG_FILE]: renderInitConfig(step.recipe, node, tokenFor(step)) };
    return runKubeadm(step, { verb: "init", asMaster: true, files });
  },

  async join(step, api, node, asMaster): Promise<void> {
    const shared = asMaster ? await readSharedFiles(api.gateway) : {};
    await withJoinToken(step, api, (token) => {
      const files = {
        ...shared,
        [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, asMaster),
        [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData),
      };
      return runKubeadm(step, { verb: "join", asMaster, files });
    });
  },

  tidyAfterJoin: revokeJoinToken,
  reset: (step) => ({ title: "resetting the node", text: kubeScript(step, "reset-node.sh") }),
  restartKubelet: (step) => ({ title: "restarting the kubelet", text: kubeScript(step, "restart-kubelet.sh") }),
  upgrade: upgradeKubelet,
  etcd,
};

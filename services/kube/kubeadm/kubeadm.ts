import { firstKeyFile } from "../../../lib/cluster/key-file.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { EtcdClient } from "../access/etcd-client.js";
import { type Gateway, readSharedFiles } from "../access/gateway.js";
import { CONFLICT, NOT_FOUND, reasonOf, unlessStatus } from "../access/kubernetes-api.js";
import { clearEarlierNode, ownNodeNamed } from "../cluster/barred-nodes.js";
import { type ClusterRuntime, type EtcdMembership, revokeAfter } from "../cluster/cluster-runtime.js";
import { readClusterState } from "../cluster/cluster-state.js";
import { inspectNode, type NodeIdentity } from "../cluster/inspect-node.js";
import { firstAuthorityFile, ownAuthorityFiles } from "./authority-files.js";
import { checkWithKubeadm } from "./check-config.js";
import { clusterSettings } from "./live-settings.js";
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

const namespace = "kube-system";
const SPARE_LIFETIME_MS: number = 5 * 60_000;

/** Derives the same token for every attempt of one host's step, so that any attempt can revoke an earlier one's. */
export function tokenFor({ context, command, host }: Step): string {
  const { pool, operation, round } = command;
  const signature = context.keyring.sign(pool, "bootstrap-token", `${operation} ${round} ${host.address}`);
  const text = BigInt(`0x${signature}`).toString(36);
  return `${text.slice(-6)}.${text.slice(-22, -6)}`;
}

const secretNameOf = (token: string): string => `bootstrap-token-${token.slice(0, 6)}`;

async function revokeJoinToken(step: Step, { core }: ClusterApi): Promise<void> {
  const name = secretNameOf(tokenFor(step));
  // The join's own outcome matters more, and the token expires anyway.
  await unlessStatus(NOT_FOUND, core.deleteNamespacedSecret({ name, namespace })).catch((error: unknown) =>
    step.note(`could not revoke ${name}: ${reasonOf(error)}`),
  );
}

/** Each join has a token of its own, revoked afterwards, so an old cluster scales like a new one. */
async function createJoinToken(step: Step, api: ClusterApi): Promise<void> {
  const token = tokenFor(step);
  const [id = "", secret = ""] = token.split(".");
  const name = secretNameOf(token);
  const stringData = {
    "token-id": id,
    "token-secret": secret,
    description: "For one join by Slipway",
    expiration: new Date(Date.now() + step.remainingMs + SPARE_LIFETIME_MS).toISOString(),
    "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
  };
  const body = { metadata: { name }, type: "bootstrap.kubernetes.io/token", stringData };
  if (!(await unlessStatus(CONFLICT, api.core.createNamespacedSecret({ namespace, body })))) {
    await api.core.replaceNamespacedSecret({ name, namespace, body });
  }
}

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

async function runJoin(step: Step, api: ClusterApi, run: Omit<KubeadmRun, "verb">): Promise<void> {
  const firstCa = firstAuthorityFile(await readClusterState(api));
  const files = { ...run.files, ...firstCa, [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData) };
  const certificatesFolder = String((await clusterSettings(api))?.document.certificatesDir ?? "");
  await createJoinToken(step, api);
  await revokeAfter(step, runKubeadm(step, { ...run, verb: "join", files, certificatesFolder }), () =>
    revokeJoinToken(step, api),
  );
}

export const kubeadm: ClusterRuntime = {
  async start(step, node): Promise<void> {
    await checkWithKubeadm(step, step.host);
    const files = {
      ...(await ownAuthorityFiles(step)),
      ...firstKeyFile(step.recipe),
      [CONFIG_FILE]: renderInitConfig(step.recipe, node, tokenFor(step)),
    };
    await runKubeadm(step, { verb: "init", asMaster: true, files });
  },

  async join(step, api, node, asMaster): Promise<void> {
    const shared = asMaster ? await readSharedFiles(api.gateway) : {};
    const files = { ...shared, [CONFIG_FILE]: renderJoinConfig(step.recipe, node, tokenFor(step), asMaster) };
    await runJoin(step, api, { asMaster, files });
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
  const files = {
    ...(await readSharedFiles(api.gateway)),
    [CONFIG_FILE]: renderJoinConfig(step.recipe, node, tokenFor(step), true),
    [NODE_CONFIG_FILE]: renderRegistrationConfig(step.recipe, node, tokenFor(step)),
  };
  await runJoin(step, api, { part: "kubelet", asMaster: true, files });
}

/** Gives a registered master its etcd member and its control plane. */
export function promoteMaster(step: Step, api: ClusterApi, node: NodeIdentity): Promise<void> {
  const files = { [CONFIG_FILE]: renderPromotionConfig(step.recipe, node, tokenFor(step)) };
  return runJoin(step, api, { part: "control-plane", asMaster: true, files });
}

import { nodeNameOf } from "../../../lib/cluster/node-name.js";
import { failed } from "../../../lib/errors/slipway-error.js";
import { renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import { clusterEnv } from "../../../lib/steps/image-env.js";
import { OUTPUTS } from "../../../lib/steps/phases.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "../access/cluster-api.js";
import { readFiles } from "../access/gateway.js";
import { isVotingMember, leaveEtcd } from "../etcd/membership.js";
import { describeNode } from "../nodes/read-nodes.js";
import { revokeJoinToken, tokenFor, withJoinToken } from "./bootstrap-token.js";
import {
  DISCOVERY_FILE,
  type NodeIdentity,
  podSubnetOf,
  renderDiscovery,
  renderInitConfig,
  renderJoinConfig,
} from "./render-kubeadm-config.js";

// Only what all masters share: kubeadm would reuse another host's leaf certificate without checking its names.
const SHARED_PKI: string[] = [
  "ca.crt",
  "ca.key",
  "sa.key",
  "sa.pub",
  "front-proxy-ca.crt",
  "front-proxy-ca.key",
  "etcd/ca.crt",
  "etcd/ca.key",
].map((name) => `/etc/kubernetes/pki/${name}`);

const NEXT =
  "mend the cause, then run the same command again; `--on-failure keep` leaves the host for `journalctl -u kubelet`";

function kubeScript(step: Step, file: string, variables: ScriptVariables = {}): string {
  const files = ["node-network.sh", "wipe-node.sh", file].map((name) => `services/kube/scripts/${name}`);
  const podRanges = podSubnetOf(step.recipe).split(",");
  return renderScript(files, {
    ...clusterEnv(step),
    pod_ranges: podRanges,
    operation: step.command.operation,
    ...variables,
  });
}

async function inspect(step: Step): Promise<{ node: NodeIdentity; joinedIn: string }> {
  const text = kubeScript(step, "inspect-node.sh");
  const [hostname = "", criSocket = "", joinedIn = ""] = (
    await step.read({ title: "inspecting the host", text })
  ).split("\n");
  const { address } = step.host;
  return { node: { name: nodeNameOf(step.recipe.env, address, hostname), address, criSocket }, joinedIn };
}

async function runKubeadm(
  step: Step,
  verb: "init" | "join",
  asMaster: boolean,
  files: Record<string, string>,
): Promise<void> {
  const variables = { verb, as_master: asMaster, files: Object.entries(files).flat() };
  await step.change({ title: `kubeadm ${verb}`, text: kubeScript(step, "start-node.sh", variables), next: NEXT });
}

const CONFIG_FILE = "/etc/kubernetes/kubeadm.yaml";

export async function initCluster(step: Step): Promise<StepOutputs> {
  const { node, joinedIn } = await inspect(step);
  if (!joinedIn)
    await runKubeadm(step, "init", true, { [CONFIG_FILE]: renderInitConfig(step.recipe, node, tokenFor(step)) });
  return { [OUTPUTS.nodeName]: node.name };
}

export async function joinCluster(step: Step, api: ClusterApi): Promise<StepOutputs> {
  const asMaster = step.command.phase === "join-master";
  const { node, joinedIn } = await inspect(step);
  const { name } = node;
  const registered = await unlessStatus(NOT_FOUND, api.core.readNode({ name }));
  if (registered && describeNode(registered).address !== node.address) {
    throw failed({
      code: "DUPLICATE_NODE_NAME",
      message: `the cluster already has a node named ${name}, at ${describeNode(registered).address}`,
      next: "give this host a name of its own",
    });
  }
  const hasJoined = joinedIn === step.command.operation || (joinedIn && registered);
  // A master that was removed while it was down registers its Node again, but never its etcd member.
  if (hasJoined && (!asMaster || (await isVotingMember(step)))) {
    await revokeJoinToken(step, api);
    return { [OUTPUTS.nodeName]: name };
  }

  // What an earlier attempt left in the cluster would block this one.
  if (asMaster) await leaveEtcd(step);
  await step.confirm();
  if (registered) await unlessStatus(NOT_FOUND, api.core.deleteNode({ name }));
  const pki = asMaster ? await readFiles(api.gateway, SHARED_PKI) : {};
  await withJoinToken(step, api, (token) =>
    runKubeadm(step, "join", asMaster, {
      ...pki,
      [CONFIG_FILE]: renderJoinConfig(step.recipe, node, token, asMaster),
      [DISCOVERY_FILE]: renderDiscovery(api.server, api.caData),
    }),
  );
  return { [OUTPUTS.nodeName]: name };
}

export async function resetNode(step: Step): Promise<void> {
  await step.change({ title: "resetting the node", text: kubeScript(step, "reset-node.sh") });
}

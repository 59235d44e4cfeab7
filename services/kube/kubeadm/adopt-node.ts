import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { required } from "../../../lib/contracts/format-version.js";
import { kubeletArgumentsOf } from "../../../lib/rollout/node-digests.js";
import { containerRuntimeOf } from "../../../lib/runtimes/index.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { kubeletSettings } from "./live-settings.js";
import { kubeScript } from "./node-scripts.js";

export async function adoptNode(step: Step, api: ClusterApi): Promise<void> {
  const { command, host, recipe } = step;
  const { domain, port } = step.registry;
  const text = kubeScript(step, "adopt-node.sh", {
    ...{ domain, port },
    as_master: isMaster(host),
    usual_socket: containerRuntimeOf(recipe).socket(minorOf(recipe.kubernetesVersion)),
    keeps_replica: command.registrySources.some(({ address }) => address === host.address),
    kubelet_config: required(await kubeletSettings(api), "the kubelet's settings").text,
    kubelet_arguments: JSON.stringify(kubeletArgumentsOf(recipe, host)),
  });
  await step.change({ title: "noting the node's files", text });
}

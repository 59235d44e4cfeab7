import { kubeletArgumentsOf } from "../../../lib/cluster/digests.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { required } from "../../../lib/errors.js";
import { containerRuntimeOf } from "../../../lib/hosts/container-runtimes.js";
import { REMOVE_HOSTS_LINES } from "../../../lib/hosts/predecessor.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { kubeletSettings } from "./live-settings.js";
import { kubeScript } from "./node-scripts.js";

export async function adoptNode(step: Step, api: ClusterApi): Promise<void> {
  const { command, host, recipe } = step;
  const { domain, port } = step.registry;
  const text = kubeScript(step, "adopt-node.sh", {
    ...{ domain, port },
    as_master: isMaster(host),
    has_external_etcd: !runsEtcd(recipe),
    usual_socket: containerRuntimeOf(recipe).socket(minorOf(recipe.kubernetesVersion)),
    keeps_replica: command.registrySources.some(({ address }) => address === host.address),
    kubelet_config: required(await kubeletSettings(api), "the kubelet's settings").text,
    kubelet_arguments: JSON.stringify(kubeletArgumentsOf(recipe, host)),
  });
  await step.change({ title: "noting the node's files", text });
}

/** sealer keeps its whole Clusterfile in this ConfigMap, with the SSH passwords in plain text. */
const CLUSTERFILE = { name: "sealer-clusterfile", namespace: "kube-system" };

export async function hasSealerClusterfile({ core }: ClusterApi): Promise<boolean> {
  return (await unlessStatus(NOT_FOUND, core.readNamespacedConfigMap(CLUSTERFILE))) !== undefined;
}

export async function removeSealerClusterfile(step: Step, { core }: ClusterApi): Promise<void> {
  await step.confirm();
  await unlessStatus(NOT_FOUND, core.deleteNamespacedConfigMap(CLUSTERFILE));
}

/** Does nothing on a host that Slipway joined itself. */
export async function removeAdoptedKeys(step: Step): Promise<void> {
  const files = [
    REMOVE_HOSTS_LINES,
    "lib/hosts/scripts/remove-adopted-rootfs.sh",
    "services/kube/scripts/remove-adopted-keys.sh",
  ];
  const text = renderScript(files, { rootfs: step.recipe.rootfs });
  await step.change({ title: "removing copies of the cluster's keys", text });
}

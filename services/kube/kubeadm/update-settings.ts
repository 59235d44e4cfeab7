import { type Document, documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import type { ClusterState, Recipe } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { changeClusterState, requireClusterState } from "../cluster/cluster-state.js";
import { listNodes } from "../cluster/nodes.js";
import { kubeletSettings, type LiveSettings, proxySettings, requireClusterSettings } from "./live-settings.js";
import { imageSettingsOf, mergeChanges, mergeClusterSettings } from "./merge-settings.js";
import { clusterConfiguration } from "./render-kubeadm-config.js";

const PROXY = { name: "kube-proxy", namespace: "kube-system" };
const PROXY_SETTINGS = "slipway.io/settings";

/** Computes the ClusterConfiguration that the cluster should have next. */
export function nextClusterSettings(recipe: Recipe, state: ClusterState, live: Document): Document {
  const wanted = clusterConfiguration(recipe);
  const merged = mergeClusterSettings(
    live,
    clusterConfiguration({ ...recipe, kubeadmDocuments: state.kubeadmDocuments }),
    wanted,
  );
  // An adopted cluster names another registry, which has no newer images for hosts without a route out.
  const needsNewImages = live.kubernetesVersion !== recipe.kubernetesVersion;
  return needsNewImages ? mergeChanges(merged, imageSettingsOf(merged), imageSettingsOf(wanted)) : merged;
}

/** kube-proxy's DaemonSet restarts one node at a time, and a node's rules stay in place meanwhile. */
async function restartProxy({ recipe }: Step, { apps, mergePatch }: ClusterApi): Promise<void> {
  const annotations = { [PROXY_SETTINGS]: digestOf(documentOf(recipe, "KubeProxyConfiguration")).slice(0, 8) };
  const body = { spec: { template: { metadata: { annotations } } } };
  await unlessStatus(NOT_FOUND, apps.patchNamespacedDaemonSet({ ...PROXY, body }, mergePatch));
}

/** Also waits for a restart that an earlier run began, since that restart may be what stopped the run. */
async function awaitProxy(step: Step, api: ClusterApi): Promise<void> {
  const isRolledOut = async (): Promise<boolean> => {
    const { metadata, spec, status } = (await unlessStatus(NOT_FOUND, api.apps.readNamespacedDaemonSet(PROXY))) ?? {};
    if (!spec?.template.metadata?.annotations?.[PROXY_SETTINGS]) return true;
    const { desiredNumberScheduled = 0, updatedNumberScheduled = 0, numberUnavailable = 0 } = status ?? {};
    // A node that went down in its turn blocks the DaemonSet, and only the rest of the rollout can repair it.
    const down = (await listNodes(api)).filter(({ ready }) => !ready).length;
    return (
      status?.observedGeneration === metadata?.generation &&
      numberUnavailable <= down &&
      (down > 0 || updatedNumberScheduled >= desiredNumberScheduled)
    );
  };
  if (await waitFor(isRolledOut, { timeoutMs: step.remainingMs, signal: step.signal })) return;
  const next = "read its pods' logs, correct the KubeProxyConfiguration, then run the same command again";
  throw failed({ code: "HEALTH_GATE_FAILED", message: "kube-proxy is not ready with its new settings", next });
}

/** Writes the changes in the Clusterfile and the image to kubeadm's ConfigMaps, from which nodes read them. */
export async function updateSettings(step: Step, api: ClusterApi): Promise<void> {
  const { recipe } = step;
  const state = await requireClusterState(api);
  const cluster = await requireClusterSettings(api);
  await step.confirm();
  await cluster.replace(nextClusterSettings(recipe, state, cluster.document));
  const update = async (kind: string, live: LiveSettings | undefined): Promise<boolean> => {
    // The kubelet's cgroup driver follows the container runtime's, whatever a document says.
    const [earlier = {}, wanted = {}] = [state, recipe].map((source) => ({
      ...documentOf(source, kind),
      cgroupDriver: undefined,
    }));
    if (!live || digestOf(earlier) === digestOf(wanted)) return false;
    await live.replace(mergeChanges(live.document, earlier, wanted));
    return true;
  };
  await update("KubeletConfiguration", await kubeletSettings(api));
  if (await update("KubeProxyConfiguration", await proxySettings(api))) await restartProxy(step, api);
  // The state is saved before the wait, so that a file without settings that break kube-proxy removes them again.
  await changeClusterState(api, () => ({ kubeadmDocuments: recipe.kubeadmDocuments }));
  await awaitProxy(step, api);
}

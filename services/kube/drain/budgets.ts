import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { nameOf } from "../cluster/pods.js";
import { hasLabels, meets } from "../cluster/selectors.js";

/** An empty selector takes every pod of its namespace, and a missing one none. */
export function selects({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean {
  if (!spec?.selector || metadata?.namespace !== pod.metadata?.namespace) return false;
  const { matchLabels, matchExpressions = [] } = spec.selector;
  return hasLabels(pod, matchLabels) && matchExpressions.every((each) => meets(pod.metadata?.labels ?? {}, each));
}

/** Why a budget allows no disruption. Most often a pod that was evicted earlier has found no room. */
export async function explainBudget({ core }: KubernetesApi, budget: V1PodDisruptionBudget): Promise<string> {
  const { currentHealthy = 0, desiredHealthy = 0 } = budget.status ?? {};
  const { items } = await core.listNamespacedPod({
    namespace: budget.metadata?.namespace ?? "",
    fieldSelector: "spec.nodeName=",
  });
  const homeless = items.find((pod) => selects(budget, pod));
  const cause = homeless?.status?.conditions?.find(({ type }) => type === "PodScheduled")?.message ?? "it has no node";
  const counts = `the budget ${nameOf(budget)} needs ${desiredHealthy} healthy pod(s) and has ${currentHealthy}`;
  return homeless ? `${counts}; ${nameOf(homeless)} cannot be scheduled: ${cause}` : counts;
}

import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { nameOf } from "../cluster/pods.js";
import { hasLabels, meets } from "../cluster/selectors.js";

/** An empty selector matches every pod of its namespace, and a missing selector matches none. */
export function selects({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean {
  if (!spec?.selector || metadata?.namespace !== pod.metadata?.namespace) return false;
  const { matchLabels, matchExpressions = [] } = spec.selector;
  return hasLabels(pod, matchLabels) && matchExpressions.every((each) => meets(pod.metadata?.labels ?? {}, each));
}

/** Explains why a PodDisruptionBudget allows no disruption. Usually an evicted pod's replacement is unschedulable. */
export async function explainBudget({ core }: KubernetesApi, budget: V1PodDisruptionBudget): Promise<string> {
  const { currentHealthy = 0, desiredHealthy = 0 } = budget.status ?? {};
  const { items } = await core.listNamespacedPod({
    namespace: budget.metadata?.namespace ?? "",
    fieldSelector: "spec.nodeName=",
  });
  const pending = items.find((pod) => selects(budget, pod));
  const cause = pending?.status?.conditions?.find(({ type }) => type === "PodScheduled")?.message ?? "it has no node";
  const counts = `the PodDisruptionBudget ${nameOf(budget)} needs ${desiredHealthy} healthy pod(s) and has ${currentHealthy}`;
  return pending ? `${counts}; ${nameOf(pending)} cannot be scheduled: ${cause}` : counts;
}

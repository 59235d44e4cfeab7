import { withoutCertificateSettings } from "../../../../lib/cluster/digests.js";
import { type Document, documentOf, isDocument, part } from "../../../../lib/cluster/kubeadm-settings.js";
import { budgetWaitOf } from "../../../../lib/cluster/rollout-policy.js";
import type { ClusterState, DrainSettings, Recipe } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { spellDuration } from "../../../../lib/duration.js";

function changedPaths(earlier: Document, wanted: Document): string[] {
  return Object.keys({ ...earlier, ...wanted }).flatMap((key) => {
    if (digestOf([earlier[key]]) === digestOf([wanted[key]])) return [];
    const isMap = isDocument(wanted[key] ?? earlier[key]);
    return isMap ? changedPaths(part(earlier, key), part(wanted, key)).map((path) => `${key}.${path}`) : key;
  });
}

/** Names only: a value may be a secret. */
export function describeSettings(recipe: Recipe, state: ClusterState): string[] {
  return ["ClusterConfiguration", "KubeletConfiguration", "KubeProxyConfiguration"].flatMap((kind) => {
    const [earlier = {}, wanted = {}] = [state, recipe].map((source) =>
      withoutCertificateSettings(documentOf(source, kind)),
    );
    const paths = changedPaths(earlier, wanted).filter((path) => path !== "kubernetesVersion");
    return paths.length > 0 ? `${kind}: ${paths.join(", ")}` : [];
  });
}

export function describeDrain(drain: DrainSettings): string {
  if (drain.force.length === 0) return "drain";
  const budgetWait = budgetWaitOf(drain);
  const pastBudgets = budgetWait === undefined ? "" : `, past budgets after ${spellDuration(budgetWait)}`;
  return `drain, with ${drain.force.join(" and ")} after ${spellDuration(drain.timeoutSeconds)}${pastBudgets}`;
}

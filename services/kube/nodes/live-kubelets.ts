import type { V1Lease } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { KubeletSurvey } from "../../../lib/contracts/types.js";
import { waitFor } from "../../../lib/waiting.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { nodeNamed } from "../cluster/nodes.js";

const CALLS_AT_ONCE = 16;
const USUAL_LEASE_SECONDS = 40;

/** Kubernetes sets a Node's Ready condition to Unknown once it has given up on the kubelet. */
async function isGivenUp(api: KubernetesApi, name: string): Promise<boolean> {
  const node = await nodeNamed(api, name);
  return !node?.status?.conditions?.some(({ type, status }) => type === "Ready" && status !== "Unknown");
}

async function readLeases({ coordination }: KubernetesApi): Promise<Map<string | undefined, V1Lease["spec"]>> {
  const { items } = await coordination.listNamespacedLease({ namespace: "kube-node-lease" });
  return new Map(items.map(({ metadata, spec }) => [metadata?.name, spec]));
}

/**
 * Finds which of these Nodes have a running kubelet. A Node stays Ready for up to a minute after its host has died, and
 * a Lease's time comes from the host's own clock, so the only evidence is to see the Lease being renewed.
 */
export async function findLiveKubelets(api: KubernetesApi, names: string[]): Promise<KubeletSurvey> {
  const limit = pLimit(CALLS_AT_ONCE);
  const givenUp = await Promise.all(names.map((name) => limit(isGivenUp, api, name)));
  const watched = names.filter((_, index) => !givenUp[index]);
  if (watched.length === 0) return { alive: [] };
  const first = await readLeases(api);
  let alive: string[] = [];
  const haveAllRenewed = async (): Promise<boolean> => {
    const latest = await readLeases(api);
    const hasRenewed = (name: string): boolean =>
      String(latest.get(name)?.renewTime) !== String(first.get(name)?.renewTime);
    alive = watched.filter(hasRenewed);
    return alive.length === watched.length;
  };
  // A kubelet renews four times in a Lease's duration, so half of it allows for one slow renewal.
  const seconds = Math.max(...watched.map((name) => first.get(name)?.leaseDurationSeconds ?? USUAL_LEASE_SECONDS)) / 2;
  await waitFor(haveAllRenewed, { timeoutMs: seconds * 1000 });
  return { alive };
}

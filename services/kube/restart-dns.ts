import { failed } from "../../lib/errors.js";
import type { Step } from "../../lib/steps/step.js";
import { waitFor } from "../../lib/waiting.js";
import type { ClusterApi } from "./access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "./access/kubernetes-api.js";
import { listNodes } from "./cluster/nodes.js";

const COREDNS = { name: "coredns", namespace: "kube-system" };
const RESTARTED_BY = "slipway.io/restarted-by";
// The step's own deadline would end it with no word of what it waited for.
const MARGIN_MS = 15_000;

/** CoreDNS reads its upstream servers once, from a file that is made with its pod. Its Deployment replaces one pod at a time. */
export async function restartDns(step: Step, api: ClusterApi): Promise<void> {
  const { operation } = step.command;
  const body = { spec: { template: { metadata: { annotations: { [RESTARTED_BY]: operation } } } } };
  await step.confirm();
  const patched = await unlessStatus(
    NOT_FOUND,
    api.apps.patchNamespacedDeployment({ ...COREDNS, body }, api.mergePatch),
  );
  if (!patched) return;
  const labelSelector = Object.entries(patched.spec?.selector.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join();
  const isReplaced = async (): Promise<boolean> => {
    const { items } = await api.core.listNamespacedPod({ namespace: COREDNS.namespace, labelSelector });
    const earlier = items.filter(({ metadata }) => metadata?.annotations?.[RESTARTED_BY] !== operation);
    // A pod on a node that is down stays until that node is back.
    const ready = new Set((await listNodes(api)).filter((node) => node.ready).map(({ name }) => name));
    if (earlier.some(({ spec, status }) => status?.phase === "Running" && ready.has(spec?.nodeName ?? "")))
      return false;
    return Boolean((await api.apps.readNamespacedDeployment(COREDNS)).status?.availableReplicas);
  };
  if (await waitFor(isReplaced, { timeoutMs: step.remainingMs - MARGIN_MS, signal: step.signal })) return;
  throw failed({
    code: "DNS_NOT_READY",
    message: "CoreDNS was restarted to take its hosts' name servers, and its new pods are not ready",
    next: "read `kubectl -n kube-system logs -l k8s-app=kube-dns`, fix the cause, then run the same command again",
  });
}

import { failed } from "../../lib/errors.js";
import type { Step } from "../../lib/steps/step.js";
import { waitFor } from "../../lib/waiting.js";
import type { ClusterApi } from "./access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "./access/kubernetes-api.js";
import { podsLabelled, podsOnUnreadyNodes } from "./cluster/pods.js";

const COREDNS = { name: "coredns", namespace: "kube-system" };
const RESTARTED_BY = "slipway.io/restarted-by";
// The wait ends before the step's deadline, whose error would not say what was awaited.
const MARGIN_MS = 15_000;

/** CoreDNS reads its upstream servers once, from a file that is created with its pod, so it needs a rolling restart. */
export async function restartDns(step: Step, api: ClusterApi): Promise<void> {
  const { operation } = step.command;
  const body = { spec: { template: { metadata: { annotations: { [RESTARTED_BY]: operation } } } } };
  await step.confirm();
  const patching = api.apps.patchNamespacedDeployment({ ...COREDNS, body }, api.mergePatch);
  const patched = await unlessStatus(NOT_FOUND, patching);
  if (!patched) return;
  const isReplaced = async (): Promise<boolean> => {
    const earlier = (await podsLabelled(api, COREDNS.namespace, patched.spec?.selector.matchLabels)).filter(
      ({ metadata, spec, status }) =>
        metadata?.annotations?.[RESTARTED_BY] !== operation && status?.phase === "Running" && spec?.nodeName,
    );
    // A pod on a node that is down stays until that node is back.
    if ((await podsOnUnreadyNodes(api, earlier)).length < earlier.length) return false;
    return Boolean((await api.apps.readNamespacedDeployment(COREDNS)).status?.availableReplicas);
  };
  if (await waitFor(isReplaced, { timeoutMs: step.remainingMs - MARGIN_MS, signal: step.signal })) return;
  throw failed({
    code: "DNS_NOT_READY",
    message: "CoreDNS was restarted to take its hosts' name servers, and its new pods are not ready",
    next: "read `kubectl -n kube-system logs -l k8s-app=kube-dns`, fix the cause, then run the same command again",
  });
}
